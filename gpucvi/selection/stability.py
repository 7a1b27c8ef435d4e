"""How well each cluster survives resampling (Hennig, 2007)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpucvi._runtime.errors import UndefinedScoreError
from gpucvi._runtime.limits import limited
from gpucvi._runtime.notebook import Shown
from gpucvi._runtime.progress import Report, reporter
from gpucvi.backend import get_backend, on_device
from gpucvi.backend.types import BackendName
from gpucvi.data.dataset import Dataset, is_small
from gpucvi.data.frames import as_table, column_names, match_columns, on_host, read_frame, take_rows
from gpucvi.data.labels import label_values
from gpucvi.data.preprocessing.cells import is_anndata
from gpucvi.data.sampling import make_seed
from gpucvi.data.validation import check_choice, check_integer, check_range, is_sparse
from gpucvi.parallel.runner import Folder, Runner
from gpucvi.selection import refit
from gpucvi.selection.result import Selection, read_rows
from gpucvi.selection.unusable import keep_rows

Refit = Callable[[np.ndarray, int], np.ndarray]  # from row numbers and a seed to labels

DISSOLVED, RECOVERED = 0.5, 0.75


@dataclass(frozen=True, eq=False)
class Stability(Shown):
    """Each cluster's Jaccard similarity to its best match in each resample.

    Attributes
    ----------
    table : DataFrame
        One row a cluster, with noise last as -1: its `size`; the `mean` similarity; and the number
        of resamples in which it was `dissolved` (0.5 or less), `recovered` (over 0.75) or `absent`
        (none of its rows was drawn, which counts as 0).
    jaccard : DataFrame
        The similarities: one row a cluster, one column a resample.
    labels : ndarray of shape (n_rows,)
        The clustering that was judged.
    sample_size : int or None
        The number of rows that the resamples were drawn from, if not all of them.
    """

    table: pd.DataFrame
    jaccard: pd.DataFrame = field(repr=False)
    labels: np.ndarray = field(repr=False)
    sample_size: int | None

    def __repr__(self) -> str:
        rows = f" of {self.sample_size:,} sampled rows" if self.sample_size else ""
        return f"Jaccard stability over {self.jaccard.shape[1]} resamples{rows}\n{self.table}"


@dataclass(frozen=True)
class Resample:
    """One resample. It pickles, and gives the same result wherever and whenever it is run."""

    refit: Refit
    reference: np.ndarray  # each row's cluster from 0, and -1 for noise
    n_clusters: int
    subset_size: int | None  # None for the bootstrap
    noise_apart: bool
    seed: int

    def run(self) -> np.ndarray:
        """Return the similarity of the noise and then of each cluster; NaN where none was drawn."""
        random, n_rows = np.random.default_rng(self.seed), len(self.reference)
        if self.subset_size is None:
            rows = pd.unique(random.integers(n_rows, size=n_rows))
        else:
            rows = random.choice(n_rows, self.subset_size, replace=False)
        try:
            found = self.refit(rows, int(random.integers(2**31)))
        except ValueError as error:
            raise ValueError(f"A resample of {len(rows):,} rows failed: {error}") from error
        return _best_matches(self.reference[rows], self.n_clusters, found, self.noise_apart)


@limited
def stability(
    X: Any,
    clustering: Any,
    *,
    estimator: Any = None,
    n_resamples: int = 100,
    method: str = "bootstrap",
    row_share: float | None = None,
    noise: str = "auto",
    backend: BackendName = "auto",
    random_state: int | None = 0,
    progress: bool | Report = False,
    executor: Any = None,
    checkpoint: Folder = None,
    n_jobs: int | None = None,
    memory_limit: int | str | None = None,
) -> Stability:
    """Recluster resamples of the rows, and measure how well each cluster comes back.

    A cluster's score in a resample is its largest Jaccard similarity, on the drawn rows, to a
    cluster of that resample. This is `clusterboot` of R's fpc (Hennig, 2007). Stable is not the
    same as real: k-means splits a uniform oblong in the same place every time.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        For a `Selection`, whatever it was made on. Rows without a usable value take no part.
    clustering : Selection, clusterer, or function from rows to labels
        A clusterer is left unchanged, and each resample seeds its own copy. The winner of a
        `Selection` is refitted, not chosen again; to repeat the choice, pass `AutoCluster()`.
    estimator : clusterer or function, optional
        What made the winner of a `Selection` among your own candidates. It gets the winner's
        `params`. A winner from `sweep` needs it only once it has been saved and loaded.
    n_resamples : int, default=100
    method : {"bootstrap", "subset"}
        Draw n_rows rows with replacement and drop the repeats, or `row_share` of them without.
    row_share : float, optional
        For "subset"; by default 0.5.
    noise : {"auto", "separate", "cluster", "assign"}
        Match noise only with noise (fpc's `noisemethod=TRUE`); treat it as a cluster like any other
        (fpc's default); or, for a `Selection`, give it to the nearest cluster as its `labels` do.
        "auto" is "assign" for a `Selection` and "separate" otherwise.
    backend : {"auto", "cpu", "cuda"}
    random_state : int, default=0
    progress : bool or callable
        Print each resample's number, or pass that line to this function.
    executor : concurrent.futures.Executor or Dask Client, optional
        Whose workers cluster the resamples. The result is the same.
    checkpoint : path, optional
        A folder that keeps finished resamples, so that a repeated call goes on from there.
    n_jobs, memory_limit : optional
        CPU threads, and memory for tiles such as "2GB"; see `gpucvi.limits`.

    Returns
    -------
    Stability

    Raises
    ------
    UndefinedScoreError
        If every row is noise, or a `Selection` has no algorithm to refit.

    Examples
    --------
    >>> import gpucvi
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([0, 20], 100)[:, None]
    >>> stability(X, gpucvi.KMeans(2), n_resamples=10).table["mean"].tolist()
    [1.0, 1.0]
    """
    noise = _check_options(clustering, estimator, n_resamples, method, row_share, noise)
    seed, report = make_seed(random_state), reporter(progress)
    chosen, X = get_backend(backend, X), _indexable(X)
    again: Refit
    if isinstance(clustering, Selection):
        data, encoded = read_rows(clustering, X, backend, thin=clustering.from_pool)
        best = keep_rows(clustering, encoded.usable)
        _require_same_rows(best, data, len(clustering.labels))
        if encoded.usable is not None and not best.from_pool:
            X = take_rows(X, np.flatnonzero(encoded.usable))
        again, rows, labels = _repeat_selection(X, data, best, estimator, noise, backend)
    else:
        again, rows = refit.UserMethod(X, clustering, backend), np.arange(X.shape[0])
        labels = again.fit(X, seed, reseed=False)
    codes = refit.number_labels(
        labels, len(labels) if isinstance(clustering, Selection) else X.shape[0]
    )
    if codes.max() < 0:
        raise UndefinedScoreError("Every row is noise, so there is no cluster to judge.")
    size = None if method == "bootstrap" else int((row_share or 0.5) * len(rows))
    if size == 0:
        raise ValueError(f"row_share={row_share or 0.5} leaves none of the {len(rows)} rows.")

    shared = again, codes[rows], int(codes.max()) + 1, size, noise != "cluster"
    seeds = np.random.default_rng(seed).integers(2**63, size=n_resamples).tolist()
    # Other libraries bring their own threads, and a user's function may not be safe on ours.
    inner = again.method if isinstance(again, refit.NoiseAssigned) else again
    is_own = not isinstance(inner, refit.UserMethod) or inner.is_own
    with Runner(chosen, executor, checkpoint) as runner:
        found = runner.run(
            _run_resample,
            [Resample(*shared, seed=0)],
            seeds,
            admit=lambda number: report(f"Resample {number + 1} of {n_resamples}"),
            side_by_side=is_own and not is_small(X),
        )
    scores = np.column_stack(found)
    result = _summarise(scores, np.ravel(on_host(label_values(labels))), codes, len(rows))
    if isinstance(clustering, Selection):
        labels = encoded.spread(result.labels, -1)
        sizes = pd.Series(labels[on_host(clustering.labels) >= 0]).value_counts()
        return replace(result, labels=labels, table=result.table.assign(size=sizes))
    return result


def _run_resample(resample: Resample, seed: int) -> np.ndarray:
    return replace(resample, seed=seed).run()


def _check_options(
    clustering: Any, estimator: Any, n_resamples: Any, method: Any, row_share: Any, noise: Any
) -> str:
    """Check the options, and return the rule for noise."""
    check_integer("n_resamples", n_resamples)
    check_choice("method", method, ("bootstrap", "subset"))
    check_choice("noise", noise, ("auto", "separate", "cluster", "assign"))
    if row_share is not None:
        check_range("row_share", row_share, 1)
        if method != "subset" or row_share == 0:
            raise ValueError("row_share must be above 0, and goes with method='subset'.")
    selected = isinstance(clustering, Selection)
    if not selected and (estimator is not None or noise == "assign"):
        raise ValueError("estimator= and noise='assign' are for a Selection; leave them out.")
    given = estimator if selected else clustering
    usable = not isinstance(given, type) and (hasattr(given, "fit_predict") or callable(given))
    if not (usable or (selected and given is None)):
        raise TypeError(
            "Resamples must be clustered anew, so give a Selection, a clusterer such as "
            f"gpucvi.KMeans(3), or a function of X, not {type(given).__name__}."
        )
    return noise if noise != "auto" else "assign" if selected else "separate"


def _indexable(X: Any) -> Any:
    """Return the data in a form that rows can be taken from, changed as little as may be."""
    if is_sparse(X):
        return X.tocsr()
    if is_anndata(X):
        return X
    if (frame := read_frame(X := as_table(X))) is not None:
        X = X if len(frame.names) == X.shape[1] else frame.table.to_native()  # less a stored index
    else:
        X = get_backend("cuda" if on_device(X) else "cpu").arrays.asarray(X)
    if len(X.shape) == 0 or X.shape[0] == 0:
        raise ValueError(f"X must have rows, but its shape is {X.shape}.")
    return X


def _repeat_selection(
    X: Any, data: Dataset, best: Selection, estimator: Any, noise: str, backend: BackendName
) -> tuple[Refit, np.ndarray, np.ndarray]:
    """Return the winner's refit, the rows of X that it numbers, and the labels to judge."""
    labels, assign = on_host(best.labels), noise == "assign"
    labels = labels if assign else np.where(on_host(best.noise), -1, labels)
    if best.algorithm == "none" and best.n_clusters == 1:
        raise UndefinedScoreError(
            "The answer is one cluster, which no algorithm made and no resample could change. "
            "Call stability(X, AutoCluster()) to see whether select gives it again."
        )
    if best.from_pool:
        if estimator is not None:
            raise ValueError(f"estimator= is for your own candidates, and {best.name} is not one.")
        return *refit.pool_winner(best, data, assign), labels
    inputs = best.encoder.inputs  # the user's own method may need columns that were left out
    names = inputs if inputs and set(inputs) <= set(column_names(X) or ()) else best.columns
    method = refit.given_winner(best, match_columns(X, names), estimator, backend)
    points = refit.Points(best.view.apply(data).X, data.metric, data.backend.name)
    return refit.NoiseAssigned(method, points) if assign else method, np.arange(len(labels)), labels


def _require_same_rows(best: Selection, data: Dataset, n_rows: int) -> None:
    if data.n_rows == len(best.labels) > best.landmarks.rows.max():
        marks, arrays = best.landmarks, data.backend.arrays
        seen = arrays.to_host(best.view.apply(data.subset(arrays.asarray(marks.rows))).X)
        if np.abs(seen - marks.points).max() <= 1e-4 * np.ptp(marks.points, axis=0).max():
            return
    raise ValueError(
        f"X must be the {n_rows:,} rows that the selection was made on, in that order."
    )


def _best_matches(
    reference: np.ndarray, n_clusters: int, found: np.ndarray, noise_apart: bool
) -> np.ndarray:
    ours, theirs = reference.astype(np.int64) + 1, found + 1
    sizes, found_sizes = np.bincount(ours, minlength=n_clusters + 1), np.bincount(theirs)
    cells, common = np.unique(ours * len(found_sizes) + theirs, return_counts=True)
    first, second = np.divmod(cells, len(found_sizes))
    similarity = common / (sizes[first] + found_sizes[second] - common)
    if noise_apart:
        similarity[(first == 0) != (second == 0)] = 0
    best = np.zeros(n_clusters + 1)
    np.maximum.at(best, first, similarity)
    return np.where(sizes > 0, best, np.nan)


def _summarise(scores: np.ndarray, labels: np.ndarray, codes: np.ndarray, n_used: int) -> Stability:
    """Lay out the scores under the clustering's own labels, in their order, with noise last."""
    present, firsts, sizes = np.unique(codes, return_index=True, return_counts=True)
    names = labels[firsts].tolist()
    if present[0] < 0 and names[0] not in (-1, "-1"):  # noise may have several labels
        names[0] = -1
    order = sorted(
        range(len(names)), key=lambda at: (present[at] < 0, isinstance(names[at], str), names[at])
    )
    index, scores = (
        pd.Index([names[at] for at in order], name="cluster"),
        scores[present[order] + 1],
    )
    jaccard = np.nan_to_num(scores)
    table = {
        "size": sizes[order],
        "mean": jaccard.mean(axis=1),
        "dissolved": (jaccard <= DISSOLVED).sum(axis=1),
        "recovered": (jaccard > RECOVERED).sum(axis=1),
        "absent": np.isnan(scores).sum(axis=1),
    }
    sample_size = n_used if n_used < len(labels) else None
    return Stability(pd.DataFrame(table, index), pd.DataFrame(jaccard, index), labels, sample_size)
