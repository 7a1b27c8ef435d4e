"""Check the FAISS adapter against a real faiss-gpu build, which is too large for CI.

    python -m venv faiss-env && faiss-env/bin/pip install . faiss-gpu
    faiss-env/bin/python scripts/check_faiss.py

Without a GPU this builds the request and the resources that the adapter passes to `bfKnn`, and
reads them back. With a GPU and CuPy it also searches, on the default stream and on another.
"""

import sys

import faiss
import numpy as np

from gpucvi.backend import cuda_problem, get_backend
from gpucvi.backend.types import Rule
from gpucvi.neighbors.faiss_search import describe_search, faiss_problem, open_resources
from gpucvi.neighbors.search_index import SearchIndex


def require(holds, claim):
    print("ok    " if holds else "FAILED", claim)
    if not holds:
        sys.exit(1)


def check_request():
    addresses = [0x7F00_0000_0000 + 4096 * i for i in range(4)]  # never read
    request = describe_search(faiss, addresses, 7, (3_000_000_000, 5), 9, 1)
    # SWIG lets a misspelt field become a new attribute, which FAISS would never see.
    require(set(vars(request)) <= {"this"}, "every field that is set belongs to the request")
    pointers = request.queries, request.vectors, request.outDistances, request.outIndices
    require(list(map(int, pointers)) == addresses, "64-bit addresses arrive unchanged")
    sizes = request.numQueries, request.numVectors, request.dims, request.k, request.device
    require(sizes == (7, 3_000_000_000, 5, 9, 1), "sizes and the device arrive unchanged")
    for stream in 0, 2, addresses[0]:  # the default stream, the per-thread one, and a made one
        resources = open_resources(faiss, 0, stream, 1 << 20)
        require(
            isinstance(resources, faiss.GpuResourcesProvider), f"stream {stream:#x} is accepted"
        )

    # FAISS converts both arguments, then refuses unequal types before it touches a device.
    request.queryType, message = faiss.DistanceDataType_F16, ""
    try:
        faiss.bfKnn(open_resources(faiss, 0, 0, 1 << 20), request)
    except RuntimeError as error:
        message = str(error)
    require("vectorType" in message, "bfKnn takes the resources and reads the request")


def check_search(backend):
    X = backend.arrays.asarray(np.random.default_rng(0).normal(size=(20_000, 64)) + 100)
    found, expected = (
        SearchIndex(backend, X, "euclidean", engine=engine).search(12, Rule())
        for engine in ("faiss", "tree")
    )
    same = all(bool((a == b).all()) for a, b in zip(found, expected, strict=True))
    require(same, f"the faiss engine equals the tree on the {backend.name} backend")


def main():
    require(hasattr(faiss, "bfKnn"), f"FAISS {faiss.__version__} is a GPU build")
    check_request()
    check_search(get_backend("cpu"))
    if problem := cuda_problem() or faiss_problem(get_backend("cuda")):
        print(f"No search ran on a GPU: {problem}.")
        return
    backend = get_backend("cuda")
    check_search(backend)
    with backend.xp.cuda.Stream(non_blocking=True):
        check_search(backend)


if __name__ == "__main__":
    main()
