"""Exact searches over a set of points, by whichever engine suits them."""

from gpucvi.backend import Backend
from gpucvi.backend.types import Array, Neighbors, Norm, Rule


class Index:
    """Points arranged for search. Every engine gives the same answers."""

    def __init__(self, backend: Backend, X: Array, norm: Norm, groups: Array | None = None) -> None:
        self.backend = backend
        self.tree = backend.trees.build(X, norm, groups)

    @property
    def engine(self) -> str:
        """Name what answers the searches."""
        return "tree"

    def search(
        self,
        k: int,
        rule: Rule,
        queries: Array | None = None,
        bounds: Array | None = None,
        source: "Index | None" = None,
    ) -> Neighbors:
        """Search as `trees.search` does; the queries default to every position."""
        xp = self.backend.xp
        if queries is None:
            queries = xp.arange(len((source or self).tree.rows), dtype=xp.int32)
        return self.backend.trees.search(
            self.tree, k, rule, queries, bounds, source and source.tree
        )

    def sum_within(self, radius: float, width: float | None = None) -> Array:
        """Count or weigh the points near each position, as `trees.sum_within` does."""
        return self.backend.trees.sum_within(self.tree, radius, width)
