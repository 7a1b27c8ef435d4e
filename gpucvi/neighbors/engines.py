"""Which engine answers an index's searches. The choice rests on the data, never on a timing."""

from gpucvi.backend import Backend
from gpucvi.backend.tile_types import WIDEST
from gpucvi.backend.types import LEAF_SIZE, Array, Norm, Tree
from gpucvi.neighbors.faiss_search import faiss_problem

ENGINES = ("tree", "tiles", "faiss")
CPU_ENGINES = (*ENGINES, "shortlists")

_FEW_COLUMNS = 8  # boxes always prune well enough
_FEW_VALUES = 1 << 16  # any search is over at once
_FEW_ROWS = 10_000  # an inverted file would save little
_PROBES = 12
_NEIGHBORS = 8
_NEAR_LEAVES = 32  # the leaves in which a probe's neighbours are looked for
_DETOURS = 5  # queries that walk the tree together visit this many times the leaves that one needs
_BOX_SHARE = 1 / 3  # of a tile's points, which cost as much as the walk through its boxes
# Costs on a CPU, in multiply-adds of a product.
_TREE_COLUMN = 7  # one column of a distance in the tree
_TILE_VALUE = 40  # writing and reading one value of a tile
_TILE_QUERY = 300_000  # keeping and measuring one query's matches
_LISTED_QUERY = 200_000  # the same with shortlists
_PLAIN_COLUMN = 3  # one column of a distance, at the rate by which long work is announced


def check_engine(backend: Backend, engine: str, norm: Norm, n_features: int) -> None:
    """Require that `engine` is "auto", or can search such data."""
    known = CPU_ENGINES if backend.name == "cpu" else ENGINES
    if engine not in ("auto", *known):
        raise ValueError(f"engine must be 'auto' or one of {known}, not {engine!r}.")
    only = _only_engine(norm, n_features)
    if only and engine not in ("auto", only):
        raise ValueError(
            f"The {engine} engine cannot search {n_features} columns under the {norm} norm; "
            f"use engine={only!r}."
        )
    if engine == "faiss" and (problem := faiss_problem(backend)):
        raise RuntimeError(f"The faiss engine is not usable: {problem}. Or use engine='tiles'.")


def check_approximate(norm: Norm) -> None:
    """Require that data under `norm` can be searched approximately."""
    if norm != "euclidean":
        raise ValueError(
            f"neighbors='approximate' cannot search under the {norm} metric; use neighbors='exact'."
        )


def gains_by_approximation(n_rows: int, n_features: int) -> bool:
    """Tell whether an inverted file is worth its errors on data of this shape."""
    return n_rows > _FEW_ROWS and _FEW_COLUMNS < n_features <= WIDEST


def query_work(backend: Backend, tree: Tree) -> float:
    """Estimate the cost of one exact query, in columns of a distance; 0 where it is small."""
    n, d = tree.points.shape
    if tree.norm != "euclidean" or not gains_by_approximation(n, d):
        return 0.0
    return min(_costs(d, *_probe(backend, tree))) / _PLAIN_COLUMN


def choose_engine(backend: Backend, tree: Tree) -> str:
    """Name the engine that should search `tree` fastest."""
    n, d = tree.points.shape
    if only := _only_engine(tree.norm, d):
        return only
    if d <= _FEW_COLUMNS or n * d <= _FEW_VALUES:
        return "tree"
    in_leaves, in_tiles = _probe(backend, tree) if n > _NEAR_LEAVES * LEAF_SIZE else (n, n)
    by_tree, by_tiles = _costs(d, in_leaves, in_tiles)
    if backend.name == "cpu":
        # Where the upper boxes rule out little, the way down costs more than the leaves do.
        by_tree = max(by_tree, _TREE_COLUMN * d * (in_tiles - backend.tiles.span()) * _BOX_SHARE)
        by_tiles = min(by_tiles, (d + _TILE_VALUE) * n / 2 + _LISTED_QUERY)
    if by_tree <= by_tiles:
        return "tree"
    # Shortlists may compare every pair once, and FAISS does twice: they gain where tiles skip few.
    if backend.name == "cpu":
        return "shortlists" if in_tiles >= n / 4 else "tiles"
    return "faiss" if in_tiles >= n / 2 and faiss_problem(backend) is None else "tiles"


def _costs(d: int, in_leaves: float, in_tiles: float) -> tuple[float, float]:
    """Return what one query costs in the tree, and by tiles."""
    by_tree = _TREE_COLUMN * d * min(_DETOURS * in_leaves, in_tiles)
    return by_tree, (d + _TILE_VALUE) * in_tiles + _TILE_QUERY


def _only_engine(norm: Norm, n_features: int) -> str | None:
    if norm == "precomputed":
        return "tiles"
    return "tree" if norm == "manhattan" or n_features > WIDEST else None


def _probe(backend: Backend, tree: Tree) -> tuple[float, float]:
    """Estimate how many points lie in the leaves, and in the tiles, that a search cannot skip."""
    xp, n, n_leaves = backend.xp, len(tree.rows), len(tree.first_rows) // 2
    span = min(backend.tiles.span(), n_leaves * LEAF_SIZE)
    probes = tree.points[n // (2 * _PROBES) :: n // _PROBES].astype(xp.float64)

    def gaps(size: int) -> Array:
        """Return the gap from each probe to each full node of `size` positions."""
        first = n_leaves * LEAF_SIZE // size
        lower, upper = (ends[first : first + max(n // size, 1)] for ends in tree[2:4])

        def measure(block: slice) -> Array:
            low, high = lower[block].astype(xp.float64), upper[block].astype(xp.float64)
            sides = (probe - xp.minimum(xp.maximum(probe, low), high) for probe in probes)
            return xp.stack([xp.einsum("ij,ij->i", side, side) for side in sides])

        parts = backend.arrays.run_blocks(measure, len(lower), lower.shape[1])
        return xp.concatenate(parts, axis=1)

    leaf_gaps = gaps(LEAF_SIZE)
    nearest = xp.argsort(leaf_gaps, axis=1, kind="stable")[:, :_NEAR_LEAVES]
    near = (nearest[:, :, None] * LEAF_SIZE + xp.arange(LEAF_SIZE)).reshape(len(probes), -1)
    distances = backend.tiles.measure(probes, tree.points, near)
    radii = xp.sort(distances, axis=1)[:, _NEIGHBORS : _NEIGHBORS + 1]
    leaves, tiles = (float((g < radii).mean()) * n for g in (leaf_gaps, gaps(span)))
    return max(leaves, LEAF_SIZE), max(tiles, min(span, n))
