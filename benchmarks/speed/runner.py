"""Running each side of a case in a worker, and comparing what they answer."""

import numpy as np

from benchmarks.speed import machine
from benchmarks.speed.timing import time_side
from benchmarks.speed.workers import Worker, describe_error

_OUR_LIMIT = 300  # seconds a call
_RACE = 1.2  # a peer is stopped once it has taken this many times the fastest peer's time


class Runner:
    """Gives gpucvi a new process for each case. Each peer keeps one, until it has to be stopped."""

    def __init__(self, folder, scale, seconds, cuda):
        self.folder, self.scale, self.seconds, self.cuda = folder, scale, seconds, cuda
        self._workers, self._environments, self._results = {}, {}, {}

    def describe(self):
        """Return the heading's lines, and give FAISS a fair BLAS."""
        lines = self._run_alone(machine.describe, self.cuda)
        kernels = [self._run_alone(machine.blas, "numpy")]
        if machine.is_installed("faiss"):
            # Its wheel has an old OpenBLAS, which takes a newer processor for a very old one.
            if kernel := kernels[0].get("kernel"):
                self._environments["faiss"] = {"OPENBLAS_CORETYPE": kernel}
            kernels.append(self._worker("faiss").run(_OUR_LIMIT, machine.blas, "faiss"))
        return lines | {"BLAS": "; ".join(each.get("text") or each["error"] for each in kernels)}

    def run(self, group, number, case, limit):
        """Return the record of a case; its "peer" is the fastest of its "peers"."""
        data = case.data and case.data.scaled(self.scale)
        record = {"group": group, "name": case.name, "input": str(data or ""), "peers": []}
        record |= {key: getattr(case, key) for key in ("measure", "floor", "goal", "memory")}
        try:
            self._measure(record, group, number, case, data, limit)
        except Exception as error:  # making the input runs gpucvi too, and must not end the rest
            record["ours"] = {"error": describe_error(error)}
        for side in record["ours"], *record["peers"]:
            side.pop("answer", None)
        return record

    def close(self):
        for worker in self._workers.values():
            worker.close()

    def _measure(self, record, group, number, case, data, limit):
        ours = record["ours"] = self._time(group, number, case, 0, data, _OUR_LIMIT)
        if "times" not in ours:
            return
        for place, side in enumerate(case.peers, 1):
            rows = data and data.scaled(1 / side.shrink)
            peer = self._time(group, number, case, place, rows, limit) | {"name": side.name}
            if "times" in peer:
                limit = min(limit, max(_RACE * peer["seconds"], 1))
                peer["answers"] = side.differs or compare(ours["answer"], peer["answer"])
            record["peers"].append(peer)
        timed = [peer for peer in record["peers"] if "seconds" in peer]
        record["peer"] = min(timed, key=lambda peer: peer["seconds"], default=None)
        if data and _are_labels(ours["answer"]):
            record["truth"] = _ari(data.load(self.folder).y, ours["answer"])

    def _time(self, group, number, case, place, data, limit):
        side = case.sides[place]
        if not machine.is_installed(side.module):
            return {"error": "not installed"}
        # A yardstick needs only the rows, so inputs that differ in their partitions share it.
        # Two libraries may take the same call, so the module is part of the key.
        rows = data._replace(members=0, most=0) if side.name == "T" else data
        key = side.module, side.call, rows
        if key not in self._results:
            for each in (data, data.small()) if data else ():
                each.write(self.folder)
            seconds = self.seconds if side.module == "gpucvi" else self.seconds / 2
            job = time_side, group, number, place, data, self.folder, seconds, self.cuda
            if side.module == "gpucvi":
                self._results[key] = self._run_alone(*job, limit=limit)
            else:
                self._results[key] = self._worker(side.module.partition(".")[0]).run(limit, *job)
        return dict(self._results[key])

    def _worker(self, package):
        if package not in self._workers or not self._workers[package].alive:
            self._workers[package] = Worker(self._environments.get(package, ()))
        return self._workers[package]

    def _run_alone(self, *job, limit=_OUR_LIMIT):
        worker = Worker()
        try:
            return worker.run(limit, *job)
        finally:
            worker.close()


def compare(ours, theirs):
    """Describe the worst difference: an ARI for labels, else relative to the largest value."""
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, list) else [(ours, theirs)]
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in pairs if b is not None]
    if any(a.shape != b.shape for a, b in pairs):
        return "SHAPES DIFFER"
    if all(np.array_equal(a, b) for a, b in pairs):
        return "equal"
    if _are_labels(pairs[0][0]):
        worst = min(_ari(a, b) for a, b in pairs)
        return "equal" if worst == 1 else f"ARI {min(worst, 0.9999):.4f}"
    worst = np.max([np.abs(a - b).max() / max(np.abs(a).max(), np.abs(b).max()) for a, b in pairs])
    return f"differ by {worst:.0e}"


def _are_labels(answer):
    is_vector = isinstance(answer, np.ndarray) and answer.ndim == 1
    return is_vector and answer.dtype.kind == "i" and len(answer) > 2  # two would be a shape


def _ari(first, second):
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(first, second)
