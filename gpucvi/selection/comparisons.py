"""Figures that a candidate has only beside the others: agreement, and standing among its peers."""

from typing import NamedTuple

import numpy as np

from gpucvi.selection.choices import ALGORITHMS

Columns = dict[str, np.ndarray]

# The figures, each higher for a better partition, that are also taken relative to other candidates.
_AGAINST_BEST = (
    *("product", "support_in_all_views", "cleanness", "cut_gain", "modularity", "dip", "least_dip"),
    *(
        "separation",
        "calinski_harabasz",
        "net_wilks_gain",
        "column_ratio",
        "gap",
        "valley",
        "peers",
    ),
)
_AGAINST_NEIGHBORS = "product", "cleanness", "dip", "separation", "net_wilks_gain", "peers", "gap"
_HIGHEST = (
    "product",
    "gap",
    "dip_significance",
    "support_in_all_views",
    "refinement_ratio",
    "least_gap",
)


class Voters(NamedTuple):
    """How the rows of the table were found."""

    votes: np.ndarray  # (rows, algorithms): how often each algorithm found the row's partition
    noise: np.ndarray  # the least share of rows that one of them called noise
    mixtures: dict[tuple[str, int], tuple[float, int]]  # by kind and view: best BIC gain, its row

    @property
    def mask(self) -> np.ndarray:
        """The rows that vote; all of them, if the pool found nothing beside the user's."""
        votes = self.votes.sum(axis=1) > 0
        return votes | (not votes.any())


def compare(
    own: Columns,
    agreement: np.ndarray,
    counts: np.ndarray,
    views: np.ndarray,
    voters: Voters,
    n: int,
) -> Columns:
    """Return further figures for each row. Rows are compared only with those that vote."""
    votes = voters.mask
    pairs = own["pair_share"].clip(1e-6, 1 - 1e-6).astype(np.float32)
    explained = own["explained"].clip(1e-4, 1 - 1e-4)
    columns = {
        "noise": voters.noise,
        "cleanness": -np.log(own["conductance"] + 0.003),
        "cut_gain": -np.log((own["cut_share"] + 0.003) / (1 - pairs)),
        "calinski_harabasz": np.log(
            explained / (1 - explained) * np.maximum(n - counts, 1) / np.maximum(counts - 1, 1) / n
        ),
        "net_wilks_gain": own["wilks_gain"] - own["entropy"],
        "column_ratio": np.log(np.maximum(own["column_gain"], 0) / (own["entropy"] + 0.05) + 0.02),
    }
    theirs = np.ascontiguousarray(agreement[:, votes])
    columns |= _support(theirs, voters.votes[votes].astype(np.float32), views, views[votes])
    columns |= _nesting(theirs, pairs, pairs[votes], counts[:, None] == counts[votes])
    columns |= _mixtures(agreement, views, voters)

    by_view = []
    for view in np.unique(views):
        rows = np.flatnonzero(views == view)
        peers = votes[rows] | (not votes[rows].any())
        part = {name: values[rows] for name, values in (own | columns).items()}
        by_view.append((rows, _within_view(part, counts[rows], pairs[rows], peers, n)))
    for name in by_view[0][1]:
        columns[name] = np.empty(len(views))
        for rows, part in by_view:
            columns[name][rows] = part[name]

    balanced = votes & (own["largest_share"] < 0.9)
    for name in _AGAINST_BEST:
        values = (own | columns)[name]
        columns[f"{name}_against_best"] = (
            values - values[balanced if balanced.any() else votes].max()
        )
    product = columns["product"][votes]
    weights = np.exp(4 * (product - product.max()))
    columns["ari_with_leaders"] = theirs @ weights / weights.sum()
    columns["match_with_leaders"] = np.square(np.square(theirs)) @ weights / weights.sum()
    columns["ari_with_leader"] = theirs[:, product.round(9).argmax()]
    return columns


def weigh_by_rows(columns: Columns, votes: np.ndarray) -> Columns:
    """Return figures that grow with the rows behind them, and the pool's highest of a few."""
    n_rows, root_size = np.exp(columns["rows"]), np.exp((columns["rows"] - columns["clusters"]) / 2)
    more = {
        f"{name}_significance": np.arcsinh(columns[name] * root_size / 3)
        for name in ("dip", "valley")
    }
    for kind in "tied", "full":
        evidence = np.arcsinh(np.sinh(columns[f"gain_of_{kind}_mixture"]) * n_rows / 100)
        more[f"evidence_of_{kind}_mixture"] = evidence
        more[f"least_evidence_of_{kind}_mixture"] = np.full(len(evidence), evidence.min())
    counted = votes & (columns["largest_share"] < 0.9)
    counted |= not counted.any()
    for name in _HIGHEST:
        more[f"highest_{name}"] = np.full(len(n_rows), (columns | more)[name][counted].max())
    return more


def _support(
    agreement: np.ndarray, votes: np.ndarray, views: np.ndarray, theirs: np.ndarray
) -> Columns:
    """Measure how often each partition is found again, by algorithm and by view."""
    fourth = np.square(np.square(agreement))
    tenth = fourth * fourth * np.square(agreement)  # an ARI of 0.93 is half a vote
    present = np.unique(theirs)
    # An algorithm that repeats itself gains ever less, hence the cube roots.
    in_view = np.cbrt((tenth * (views[:, None] == theirs)) @ votes).sum(axis=1)
    overall = np.cbrt(tenth @ votes / len(present)).sum(axis=1)
    by_algorithm = np.sqrt(fourth @ votes / np.maximum(votes.sum(axis=0), 1e-9))
    by_view = np.stack([agreement[:, theirs == view].max(axis=1) for view in present])
    columns = {
        "support": np.log(in_view + 0.3),
        "support_in_all_views": np.log(overall + 0.3),
        "mean_ari": agreement.mean(axis=1),
        "mean_ari_in_views": by_view.mean(axis=0),
        "least_ari_in_views": by_view.min(axis=0),
    }
    for number, name in enumerate(ALGORITHMS):
        columns[f"support_from_{name}"] = by_algorithm[:, number]
        columns[f"best_ari_with_{name}"] = agreement[:, votes[:, number] > 0].max(axis=1, initial=0)
    return columns


def _nesting(
    agreement: np.ndarray, own: np.ndarray, theirs: np.ndarray, same_count: np.ndarray
) -> Columns:
    """Measure whether finer and coarser partitions respect each one, and equally fine ones match.

    `own` and `theirs` are the shares of all pairs of rows that lie in one cluster.
    """
    chance, ratio = own[:, None] * theirs, own[:, None] / theirs
    # The ARI over the highest that it could be, which it reaches if one refines the other.
    highest = (np.minimum(own[:, None], theirs) - chance) / ((own[:, None] + theirs) / 2 - chance)
    nesting, is_peer = np.minimum(agreement / highest, 1), (ratio > 0.7) & (ratio < 1.42)

    def mean(values: np.ndarray, mask: np.ndarray, default: float) -> np.ndarray:
        return ((values * mask).sum(axis=1) + 0.1 * default) / (mask.sum(axis=1) + 0.1)

    return {
        "nesting_of_finer": mean(nesting, ratio > 1.3, 1),
        "nesting_in_coarser": mean(nesting, (ratio < 1 / 1.3) & (theirs < 0.7), 1),
        "peers": mean(agreement, is_peer, 0),
        "peers_of_same_count": mean(agreement, same_count, 0),
        "peer_share": np.log(np.maximum(is_peer.sum(axis=1), 1) / len(theirs)),
    }


def _mixtures(agreement: np.ndarray, views: np.ndarray, voters: Voters) -> Columns:
    """Compare each partition with the Gaussian mixtures of least BIC."""
    columns = {}
    for kind in "tied", "full":
        in_view, overall, gains = np.zeros((3, len(views)))
        for (its_kind, view), (gain, row) in voters.mixtures.items():
            if its_kind == kind:
                in_view[views == view], gains[views == view] = agreement[views == view, row], gain
                overall += agreement[:, row] / len(np.unique(views))
        columns[f"ari_with_{kind}_mixture"], columns[f"ari_with_{kind}_mixtures"] = in_view, overall
        columns[f"gain_of_{kind}_mixture"] = np.arcsinh(10 * gains)
    return columns


def _within_view(
    own: Columns, counts: np.ndarray, pairs: np.ndarray, votes: np.ndarray, n: int
) -> Columns:
    """Compare one view's partitions with those that are a little finer, or coarser, or alike."""
    conductance = own["conductance"]
    # Conductances under the slack count as none. It is less on curves, where any cut has little.
    slack = max(min(0.2 * float(np.median(conductance[votes])), 0.03), 1 / n)
    finer = np.where(counts[:, None] < counts[votes], conductance[votes], np.inf).min(axis=1)
    refinement = np.where(np.isinf(finer), 1, (finer + slack) / (conductance + slack))
    # Slices of one blob have a Davies-Bouldin index near 0.5; far groups and curves do not.
    index = np.minimum(own["davies_bouldin"], 5)
    index -= np.maximum(index - 1, 0) * np.minimum(conductance / 0.4, 1)
    product = (np.exp(own["support"]) - 0.3) * np.maximum(own["modularity"], 0.01)
    product *= np.minimum(refinement, np.sqrt(refinement))
    product *= np.maximum(index, 0.25 / np.maximum(index, 0.125)) + 0.2
    columns = {
        "refinement_ratio": np.log(refinement),
        "finer_follows_gaps": np.exp(-np.minimum(finer, 1) / 0.004),
        "product": np.log(np.maximum(product, 0) + 0.05),
    }
    ratio = pairs[:, None] / pairs[votes]
    masks = {
        "alike": (ratio > 0.7) & (ratio < 1.42),
        "finer": (counts[:, None] < counts[votes]) & (ratio > 1.05) & (ratio < 2.5),
        "coarser": (counts[:, None] > counts[votes]) & (ratio < 1 / 1.05) & (ratio > 0.4),
    }
    for name in _AGAINST_NEIGHBORS:
        values = (own | columns)[name]
        for side, mask in masks.items():
            best = np.where(mask, values[votes], -np.inf).max(axis=1)
            columns[f"{name}_against_{side}"] = np.where(np.isinf(best), 0, values - best)
    return columns
