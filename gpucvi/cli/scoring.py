"""The work of `gpucvi score`: gathering labels, scoring them, and laying out the scores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gpucvi.backend import get_backend
from gpucvi.candidates.evaluate import evaluate, read_indices
from gpucvi.cli.batch import ResumableFolder
from gpucvi.cli.job import describe_source, format_number, source_facts
from gpucvi.cli.source import Source, of_complete_rows
from gpucvi.cli.terminal import show
from gpucvi.indices.registry import EXTERNAL, INTERNAL, find_index
from gpucvi.io.labels import UNLABELLED, read_labelings
from gpucvi.io.output import FORMAT_VERSION, ResultFolder, encode_json
from gpucvi.io.records import encode_frame, versions
from gpucvi.io.table import count, split_names, unique_names
from gpucvi.progress import Report

_SCORES = "scores.csv"
_ROOM = 54  # characters that the candidates' columns share
_NOISE = {
    "assign": "went to the nearest cluster",
    "exclude": "were left out, so candidates are scored on different rows",
    "cluster": "were scored as one more cluster",
}


def read_names(given: Sequence[str] | None, metric: str, has_truth: bool) -> list[str]:
    """Return the indices that --indices asks for."""
    names = [name.lower().replace("-", "_") for name in split_names(given or (), ())]
    if "all" in names or not names:
        wanted = read_indices("all" if names else None, metric, False, has_truth)
    else:
        wanted = read_indices(names, metric, False, True)
    for index, _ in wanted:
        if index.name in EXTERNAL and not has_truth:
            raise ValueError(f"The {index.name} index compares with known classes; give --truth.")
    return [index.name for index, _ in wanted]


def names_a_file(item: str) -> bool:
    """Tell whether a value of --labels is one of several possible files, by its extension."""
    return bool(Path(item).suffix) and Path(item).is_file()


class Scoring:
    """One run of the command. Making it reads the files of labels, and vets the output folder."""

    def __init__(
        self,
        source: Source,
        files: Sequence[str],
        settings: dict[str, Any],
        out: Path | None,
        force: bool,
        resume: bool = False,
    ) -> None:
        self.source, self.settings, self.folder = _add_files(source, files), settings, None
        self.backend = get_backend(settings["backend"], source.features.X).name
        source.check_metric(settings["metric"])
        if out is not None:
            run = self.source.fingerprint({"command": "score", **settings})
            kind = ResumableFolder if resume else ResultFolder
            self.folder = kind(out, [_SCORES], run, force, self.source.files)

    def run(self, report: Report, **task_options: Any) -> pd.DataFrame:
        """Do as `evaluate` does, with the external indices on the rows that have a class."""
        source, names = self.source, self.settings["indices"]
        shared = {key: self.settings[key] for key in ("metric", "noise", "neighbors")}
        shared |= {"random_state": self.settings["seed"], "backend": self.backend, **task_options}
        X, parts = source.features.X, []
        if inner := [name for name in names if name in INTERNAL]:
            parts.append(evaluate(X, source.partitions, indices=inner, progress=report, **shared))
        if source.truth is not None and (outer := [name for name in names if name in EXTERNAL]):
            known = source.truth != UNLABELLED
            given = {name: labels[known] for name, labels in source.partitions.items()}
            parts.append(evaluate(X[known, :1], given, indices=outer, truth=source.truth[known]))
        table = pd.DataFrame(index=parts[0].index)
        table["n_clusters"] = [len(pd.unique(a[a >= 0])) for a in source.partitions.values()]
        table["n_noise"] = [int((labels < 0).sum()) for labels in source.partitions.values()]
        for name in names:
            table[name] = parts[0 if name in INTERNAL else -1][name]
        reasons = zip(*(part.reason for part in parts), strict=True)
        table["reason"] = [" ".join(filter(None, both)) for both in reasons]
        table.attrs["best"] = parts[0].attrs["best"] | parts[-1].attrs["best"]
        table.attrs["neighbors"] = parts[0].attrs["neighbors"]
        return table

    def finish(self, table: pd.DataFrame, warnings: list[str], as_json: bool) -> None:
        """Write the folder, and print the table or the JSON."""
        truth, flat = self.source.truth, table.reset_index()
        record = {
            "format_version": FORMAT_VERSION,
            "command": "score",
            "candidates": flat.to_dict("records"),
            "indices": {
                name: {"better": find_index(name).better, "best": table.attrs["best"][name]}
                for name in self.settings["indices"]
            },
            "truth": None if truth is None else {"n_rows": int((truth != UNLABELLED).sum())},
            **describe_source(self.source, warnings),
            **{key: self.settings[key] for key in ("metric", "noise", "seed")},
            "neighbors": table.attrs["neighbors"],
            "backend": self.backend,
            "versions": versions(),
        }
        if self.folder is not None:
            record = self.folder.write({_SCORES: encode_frame(flat)}, record)
        if as_json:
            print(encode_json(record))
            return
        legend = "; * marks each index's choice" * (len(table) > 1)
        headline = f"Scores of {count(len(table), 'clustering')}{legend}"
        show(headline, self._facts(table, record), _lay_out(table, record["indices"]))

    def _facts(self, table: pd.DataFrame, record: dict[str, Any]) -> list[tuple[str, str]]:
        facts = source_facts(record, "no score for")
        if table.n_noise.any():
            facts.append(("Noise", f"rows labelled -1 {_NOISE[record['noise']]}"))
        if record["truth"] and record["truth"]["n_rows"] < len(self.source.features.X):
            facts.append(("Truth", f"known for {count(record['truth']['n_rows'], 'row')}"))
        facts += [("Undefined", f"{name}: {why}") for name, why in table.reason.items() if why]
        facts += [("Note", note) for note in record["notes"]]
        if record["neighbors"] == "approximate":
            facts.append(("Neighbours", "approximate"))
        facts.append(("Ran on", self.backend))
        if self.folder is not None:
            facts.append(("Saved", f"{', '.join(self.folder.names)} in {self.folder.path}"))
        return facts


def _add_files(source: Source, files: Sequence[str]) -> Source:
    """Add each file's labels, under its path, and their heading too if it has several columns."""
    names, arrays = list(source.partitions), list(source.partitions.values())
    paths, reserved = list(source.files), []
    for file in files:
        read = read_labelings(source.table, [file], "--labels")
        option = f"--labels {file}"
        found = of_complete_rows(read.arrays, source.table, source.features, option)
        names += [file if len(found) == 1 else f"{file}:{heading}" for heading in found]
        arrays += found.values()
        paths.append(Path(file))
        reserved += [name for name in read.columns if name in source.features.names]
    if reserved:  # it was read as a column, having been taken for a file and left among the data
        raise ValueError(f"--labels names {reserved[0]!r}, a file and a column. Rename the file.")
    return replace(
        source, partitions=dict(zip(unique_names(names), arrays, strict=True)), files=paths
    )


def _lay_out(table: pd.DataFrame, indices: dict[str, Any]) -> list[list[str]]:
    """Put the indices down and the candidates across, in as many blocks as the width takes."""
    across = max(_ROOM // max(13, *(len(name) + 4 for name in table.index)), 1)
    across = math.ceil(len(table) / math.ceil(len(table) / across))
    rows: list[list[str]] = []
    for start in range(0, len(table), across):
        block = table.iloc[start : start + across]
        rows += [[]] * bool(start)
        rows.append(["", "better", *block.index])
        rows.append(["clusters", "", *(f"{n:,}" for n in block.n_clusters)])
        if table.n_noise.any():
            rows.append(["noise rows", "", *(f"{n:,}" for n in block.n_noise)])
        for name, entry in indices.items():
            best = entry["best"] if len(table) > 1 else ()
            cells = [
                "* " * (key in best) + format_number(v, ".5g") for key, v in block[name].items()
            ]
            rows.append([name, entry["better"], *cells])
    return rows
