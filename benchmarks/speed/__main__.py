"""Time gpucvi beside its peers, and print the tables behind docs/figures.md.

    python -m benchmarks.speed                     # targets and peers
    python -m benchmarks.speed targets silhouette  # the targets with "silhouette" in name or input
    python -m benchmarks.speed drawn --seed 7      # inputs drawn at random
    python -m benchmarks.speed drawn --avx2        # every side without AVX-512
    python -m benchmarks.speed gpu                 # on the cuda backend

The peers come with the bench extra, and faiss-cpu; a missing one is noted. The CT slices come with
pydicom-data. The status is 1 if gpucvi failed in some case. Memory is measured on Linux only.
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import closing
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from benchmarks.speed import machine, tables
from benchmarks.speed.runner import Runner

PEER_LIMITS = {"targets": 30, "peers": 8, "drawn": 8, "gpu": 30}  # seconds a call, by group


def choose(words, cuda):
    """Return each group's numbered cases. Words that name no group are patterns."""
    groups = [group for group in PEER_LIMITS if group in words]
    patterns = [f"*{word.lower()}*" for word in words if word not in PEER_LIMITS] or ["*"]
    chosen = {}
    for group in groups or (["gpu"] if cuda else ["targets", "peers"]):
        for number, case in enumerate(import_module(f"benchmarks.speed.{group}").CASES):
            title = f"{case.name} {case.data or ''}".lower()
            if any(fnmatchcase(title, pattern) for pattern in patterns):
                chosen.setdefault(group, []).append((number, case))
    return chosen


def _parser():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="GROUP|PATTERN", help=f"groups: {', '.join(PEER_LIMITS)}")
    add("--backend", choices=["cpu", "cuda"], help="cpu by default, and cuda for the group gpu")
    add("--avx2", action="store_true", help="hold gpucvi and the peers to AVX2")
    add("--scale", type=float, default=1.0, help="multiplies the rows, for a quick trial")
    add("--seed", type=int, default=0, help="draws the cases of the group drawn")
    add("--seconds", type=float, default=1.0, help="repeat a call until it has taken this long")
    add("--limit", type=float, help=f"seconds after which a peer is stopped: {PEER_LIMITS}")
    add("--json", type=Path, metavar="FILE", help="also write every timing of every peer here")
    add("--list", action="store_true", help="name the cases, and run none")
    return parser


def main():
    parser = _parser()
    options = parser.parse_intermixed_args()
    backend = options.backend or ("cuda" if "gpu" in options.words else "cpu")
    cuda = backend == "cuda"
    if "gpu" in options.words and not cuda:
        parser.error("the group gpu needs --backend cuda")
    if not options.scale > 0:
        parser.error(f"--scale must be positive, not {options.scale}")
    os.environ["BENCHMARK_SEED"] = str(options.seed)
    if not (chosen := choose(options.words, cuda)):
        parser.error(f"no case matches {' '.join(options.words)}; --list names them all")
    if options.list:
        for group, cases in chosen.items():
            print("\n".join(f"{group}: {case.name} {case.data or ''}" for _, case in cases))
        return 0

    # The workers inherit these. A BLAS held to an old kernel would slow some sides and not others.
    os.environ["GPUCVI_BACKEND"] = backend
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    if options.avx2:
        os.environ.update(machine.AVX2)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Runner(folder, options.scale, options.seconds, cuda)) as runner,
    ):
        setting = runner.describe() | {"Backend": backend}
        if "error" in setting:
            parser.error(setting["error"])
        if "drawn" in chosen:
            setting["Cases drawn with the seed"] = options.seed
        if options.avx2:
            setting["Instructions"] = "held to AVX2"
        if options.scale != 1:
            setting["Scale"] = f"{options.scale:g}; floors and goals are meant for a scale of 1"
        return report(runner, chosen, setting, options)


def report(runner, chosen, setting, options):
    """Run the cases, printing each as it ends, and return the exit status."""
    print("\n".join(f"- {title}: {line}" for title, line in setting.items()))
    print(f"\n{tables.LEGEND}")
    records = []
    for group, cases in chosen.items():
        print(f"\n## {group}\n\n{tables.heading(runner.cuda)}", flush=True)
        for number, case in cases:
            records.append(runner.run(group, number, case, options.limit or PEER_LIMITS[group]))
            print(tables.row(records[-1], runner.cuda), flush=True)
            if options.json:
                options.json.write_text(
                    json.dumps({"setting": setting, "cases": records}, indent=1)
                )
        print("", *tables.summary(records[-len(cases) :]), sep="\n", flush=True)
    return int(any("times" not in record["ours"] for record in records))


if __name__ == "__main__":
    sys.exit(main())
