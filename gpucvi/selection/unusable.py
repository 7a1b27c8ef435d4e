"""Rows that take no part in `select`, and get their labels afterwards.

One without a usable value gets -1, and a copy that was thinned out gets its equal's label.
"""

from dataclasses import replace

import numpy as np

from gpucvi.backend import get_backend
from gpucvi.data.frames import on_host
from gpucvi.data.labels import read_labels
from gpucvi.data.partitions import Candidate
from gpucvi.data.preprocessing import Encoded
from gpucvi.selection.result import Selection


def usable_candidates(records: tuple[Candidate, ...], encoded: Encoded) -> tuple[Candidate, ...]:
    """Return the user's candidates, which label all rows, for the usable rows only."""
    if (usable := encoded.usable) is None:
        return records

    def shorten(record: Candidate) -> Candidate:
        name = f"partition {record.name!r}"
        partition = read_labels(get_backend("cpu"), record.labels, len(usable), name)
        return replace(record, labels=partition.labels[usable])

    return tuple(record if record.labels is None else shorten(record) for record in records)


def restore_rows(best: Selection, encoded: Encoded) -> Selection:
    """Turn a selection of the usable rows into one of all rows."""
    if encoded.usable is None:
        return best
    spread, rows = encoded.spread, np.flatnonzero(encoded.usable)
    marks = best.landmarks
    return replace(
        best,
        labels=spread(best.labels, -1),
        noise=spread(best.noise, True),
        certainty=spread(best.certainty, 0),
        alternatives=[replace(each, labels=spread(each.labels, -1)) for each in best.alternatives],
        landmarks=replace(
            marks,
            rows=rows[marks.rows],
            hashes=None if marks.hashes is None else spread(marks.hashes, 0),
        ),
    )


def keep_rows(best: Selection, kept: np.ndarray | None) -> Selection:
    """Return the selection of the rows of a mask, which must cover the landmarks."""
    if kept is None or len(kept) != len(best.labels) or kept.all():
        return best
    rows = np.flatnonzero(kept)
    return replace(
        best,
        labels=on_host(best.labels, rows),
        noise=on_host(best.noise, rows),
        certainty=on_host(best.certainty, rows),
        alternatives=[replace(e, labels=on_host(e.labels, rows)) for e in best.alternatives],
        landmarks=replace(best.landmarks, rows=rows.searchsorted(best.landmarks.rows), hashes=None),
        sampled=best.sampled and best.sampled.keep(rows),
    )
