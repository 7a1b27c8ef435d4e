"""Nearest neighbours from FAISS's flat search, made exact.

FAISS works in float32 and loses close neighbours. So it is asked for spare candidates, these are
ranked by their exact distances, and a query is settled only if an error bound shows that no other
point can be among its nearest.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gpucvi._runtime.budget import fit_tile
from gpucvi._runtime.forks import call_faiss
from gpucvi.backend import Backend
from gpucvi.backend.tile_sources import choose_scale, middle, product_error
from gpucvi.backend.tile_types import UNDERFLOW
from gpucvi.backend.types import Array, Neighbors, Tree

MOST_NEIGHBORS = 1024  # with its spare candidates, within the 2048 that FAISS's GPU search allows
_BLOCK_VALUES = 1 << 23
_CENTRE_ROWS = 255
# FAISS's GPU search holds two tiles of float32 distances. Their shape depends on the card and on
# the number of queries, but not on the scratch memory that FAISS is given.
_TILE_VALUES = 1 << 27  # on the largest cards
_NARROWEST_TILE = 1 << 16  # points, on the smallest cards


def faiss_problem(backend: Backend) -> str | None:
    """Say why FAISS cannot serve `backend`, and the fix; None when it can."""
    package = "faiss-gpu" if backend.name == "cuda" else "faiss-cpu"
    if find_spec("faiss") is None:
        extra = "rapids" if backend.name == "cuda" else "faiss"
        return f"FAISS is not installed; install {package}, or gpucvi with its {extra} extra"
    try:
        faiss = import_module("faiss")
    except (ImportError, OSError, RuntimeError) as error:  # the last for a missing CUDA wheel
        return f"FAISS does not load ({error}); reinstall {package}"
    if backend.name == "cuda" and not (hasattr(faiss, "bfKnn") and faiss.get_num_gpus()):
        return "this build of FAISS finds no GPU; replace it with faiss-gpu"
    return None


class FaissSearch:
    """Plain searches of one tree's points."""

    def __init__(self, backend: Backend, tree: Tree) -> None:
        self.backend, self.tree = backend, tree
        n, d = tree.points.shape
        self.centre = middle(backend, tree.points, _CENTRE_ROWS)
        self.scale = choose_scale(backend, tree.points)
        self.error = 2 * product_error(backend, d)  # the terms' sizes reach twice |q|² + |r|²
        self.points = backend.xp.empty((n, d), backend.xp.float32)

        def convert(block: slice) -> None:
            self.points[block] = self._pack(tree.points[block].astype(backend.xp.float64))[0]

        backend.arrays.run_blocks(convert, n, d)

    def search(self, k: int, queries: Array, source: Tree | None) -> tuple[Neighbors, Array]:
        """Return the k nearest points of `queries`, and a mask of the answers that may be wrong."""
        xp, (n, d) = self.backend.xp, self.points.shape
        shape = k, len(queries)
        found = Neighbors(xp.full(shape, -1, xp.int32), xp.full(shape, xp.inf, xp.float64))
        unsettled = xp.zeros(len(queries), bool)
        count = min(k + 8 + k // 4, n)
        n_values, free_bytes = d + 4 * count, self.backend.memory.free_bytes
        on_gpu = self.backend.name == "cuda"  # where FAISS's tiles take half of what is allowed
        most, each = _BLOCK_VALUES // n_values, (32 if on_gpu else 16) * n_values
        step = fit_tile(free_bytes, 1, most, each, "block of the search")
        nearest: Any = _host_search
        if on_gpu:
            nearest = _device_search(self.backend, min(step, len(queries)), (n, d), count)
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            coordinates = (source or self.tree).points[queries[block]].astype(xp.float64)
            packed, norms = self._pack(coordinates)
            estimates, positions = nearest(packed, self.points, count)
            costs = self.backend.tiles.measure(coordinates, self.tree.points, positions)
            if source is None:
                costs = xp.where(positions == queries[block, None], xp.inf, costs)
            positions, costs = self._rank(positions, costs, k)
            found.positions[: len(costs), block] = xp.where(costs < xp.inf, positions, -1)
            found.costs[: len(costs), block] = costs
            if count < n:
                # An unlisted point r at distance D has an estimate no lower than the last, and
                # too high by at most error * (|q|² + |r|²), where |r|² <= 2|q|² + 2D.
                least = estimates.max(axis=1) - 3 * self.error * norms - 8 * UNDERFLOW
                unsettled[block] = ~(costs[-1] < least / (1 + 2 * self.error) * self.scale**-2)
        return found, unsettled

    def _pack(self, coordinates: Array) -> tuple[Array, Array]:
        """Return float32 points for FAISS, and their squared norms."""
        xp = self.backend.xp
        members = xp.arange(len(coordinates), dtype=xp.int64)
        factors, norms, _ = self.backend.tiles.pack(coordinates, members, self.centre, self.scale)
        return xp.ascontiguousarray(factors[:, :-2]), norms

    def _rank(self, positions: Array, costs: Array, k: int) -> tuple[Array, Array]:
        """Return the first k of each row's candidates by (cost, row), one column a query."""
        xp = self.backend.xp
        by_row = xp.argsort(self.tree.rows[positions], axis=1)
        order = xp.argsort(xp.take_along_axis(costs, by_row, axis=1), axis=1, kind="stable")
        order = xp.take_along_axis(by_row, order[:, :k], axis=1)
        return (
            xp.take_along_axis(positions, order, axis=1).T,
            xp.take_along_axis(costs, order, axis=1).T,
        )


def _host_search(queries: Array, points: Array, count: int) -> tuple[Array, Array]:
    return call_faiss(import_module("faiss").knn, queries, points, count)


def _device_search(backend: Backend, n_queries: int, shape: tuple[int, int], k: int) -> Any:
    """Return a search of up to `n_queries` device rows that is queued on CuPy's current stream."""
    from gpucvi.backend.cuda.allocator import make_room

    xp, faiss = backend.xp, import_module("faiss")
    step, scratch_bytes = _plan_tiles(backend, max(n_queries, 1), shape, k)
    make_room(scratch_bytes)
    device = xp.cuda.Device().id
    resources = open_resources(faiss, device, xp.cuda.get_current_stream().ptr, scratch_bytes)

    def search(queries: Array, points: Array, count: int) -> tuple[Array, Array]:
        estimates = xp.empty((len(queries), count), xp.float32)
        positions = xp.empty((len(queries), count), xp.int64)
        for start in range(0, len(queries), step):
            part = slice(start, start + step)
            arrays = queries[part], points, estimates[part], positions[part]
            addresses = [array.data.ptr for array in arrays]
            request = describe_search(faiss, addresses, len(arrays[0]), shape, count, device)
            faiss.bfKnn(resources, request)
        return estimates, positions

    return search


def _plan_tiles(
    backend: Backend, n_queries: int, shape: tuple[int, int], k: int
) -> tuple[int, int]:
    """Return how many queries one call of FAISS may take, and the scratch bytes that it needs."""
    n, d = shape
    height = 1024 if d <= 32 else 512
    # In each of the two tiles, a query has its distances, and k (distance, position) pairs for
    # each stretch of points.
    each = 2 * (4 * min(n, _TILE_VALUES // height) + 12 * k * -(-n // _NARROWEST_TILE))
    height = min(height, n_queries)
    rows = fit_tile(backend.memory.free_bytes, 1, height, 2 * each, "tile of FAISS's search")
    step = n_queries if rows == height else rows
    norms, alignment = 4 * (n + step), 4096
    return step, rows * each + norms + alignment


def open_resources(faiss: Any, device: int, stream: int, scratch_bytes: int) -> Any:
    """Return FAISS's scratch memory and handles, set to work on the stream at an address."""
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(scratch_bytes)  # or it takes up to 1.5 GB, needed or not
    resources.setPinnedMemory(0)  # nothing passes through the host
    resources.setDefaultStream(device, faiss.cast_integer_to_cudastream_t(stream))
    return resources


def describe_search(
    faiss: Any, addresses: list[int], n_queries: int, shape: tuple[int, int], k: int, device: int
) -> Any:
    """Return `bfKnn`'s request, given where the queries, points, distances and positions lie."""
    queries, points, distances, positions = addresses
    request = faiss.GpuDistanceParams()
    request.metric, request.k, request.device = faiss.METRIC_L2, k, device
    request.numVectors, request.dims = shape
    request.vectors, request.vectorsRowMajor = faiss.cast_integer_to_float_ptr(points), True
    request.queries, request.queriesRowMajor = faiss.cast_integer_to_float_ptr(queries), True
    request.numQueries = n_queries
    request.vectorType = request.queryType = faiss.DistanceDataType_F32
    request.outDistances = faiss.cast_integer_to_float_ptr(distances)
    request.outIndices = faiss.cast_integer_to_idx_t_ptr(positions)
    request.outIndicesType = faiss.IndicesDataType_I64
    request.use_cuvs = False  # its products may round more coarsely than the error bound allows
    return request
