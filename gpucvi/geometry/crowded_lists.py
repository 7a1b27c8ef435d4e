"""New neighbours for the points whose lists are taken up by the copies of a few rows."""

from gpucvi.backend.types import Array
from gpucvi.data.rows import Rows
from gpucvi.geometry.all_neighbors import find_all_neighbors
from gpucvi.neighbors.streamed import search_blocks

# So many queries, or so many for each column, cost less than a search for all points.
_FEW_QUERIES, _QUERIES_PER_COLUMN = 256, 32


def refill_lists(
    rows: Rows, neighbors: str, near: Array, first_rows: Array, point_of: Array
) -> None:
    """Search again, among the distinct rows, for each list in `near` that is under half full.

    The arrays are those of a `ListGraph`, and `neighbors` is as for `find_all_neighbors`. Nothing
    changes if there are too few distinct rows to fill a list.
    """
    backend, xp, (n, k) = rows.backend, rows.xp, near.shape
    crowded = xp.flatnonzero(2 * (near != xp.arange(n, dtype=xp.int32)[:, None]).sum(axis=1) < k)
    if n <= k or len(crowded) == 0:
        return
    distinct, asking = xp.sort(first_rows), first_rows[crowded]
    if len(crowded) <= max(_FEW_QUERIES, _QUERIES_PER_COLUMN * rows.n_features):
        blocks = ((distinct[at], rows.take(distinct[at]).X) for at in rows.blocks(0, n))
        # Each query finds itself first.
        found = search_blocks(backend, rows.take(asking).X, k + 1, blocks)[0][:, 1:]
    else:
        lists = find_all_neighbors(Rows(backend, rows.take(distinct).X), k, neighbors).near
        lists = lists[xp.searchsorted(distinct, asking)]
        found = xp.where(lists < 0, asking[:, None], distinct[lists])
    near[crowded] = point_of[found]
