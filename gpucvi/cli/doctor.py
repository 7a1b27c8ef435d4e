"""`gpucvi doctor`."""

import platform
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from gpucvi.cli import options
from gpucvi.cli.terminal import computing, show, working

# Each name also stands for its builds, such as cupy-cuda13x.
_OPTIONAL = ("cupy", "cuml", "faiss", "python-calamine", "anndata", "h5py")

Backend = Annotated[
    options.BackendName,
    typer.Option(help="What to check: auto takes all that is usable; cuda fails without a GPU."),
]


def doctor(backend: Backend = options.BackendName.auto, as_json: options.Json = False) -> None:
    """Show versions and devices, and check every installed engine."""
    with working() as report:
        from gpucvi._runtime.threads import thread_count
        from gpucvi.backend import cuda_problem, get_backend
        from gpucvi.cli.checks import run_checks
        from gpucvi.report.summary import Summary

        if backend == "cuda":
            get_backend("cuda")
        problem = cuda_problem()
        names = ["cpu"] if problem else ["cpu", "cuda"]
        record: dict[str, Any] = {
            "versions": _versions(),
            "platform": platform.platform(),
            "threads": thread_count(),
            "free_memory": get_backend("cpu").memory.free_bytes(),
            "devices": [] if problem else list(_devices()),
            "cuda_problem": problem,
        }
        with computing():
            checks = run_checks(names if backend == "auto" else [backend.value], report)
    failed = [check for check in checks if check.status == "failed"]
    passed = sum(check.status == "ok" for check in checks)
    facts = [
        ("Versions", ", ".join(f"{name} {v}" for name, v in record["versions"].items())),
        ("System", f"{record['platform']}, {record['threads']} CPU threads"),
        ("Memory", f"{record['free_memory'] / 1e9:,.1f} GB free"),
        *(("GPU", device) for device in record["devices"] or [f"none usable: {problem}"]),
        ("", ""),
        *((c.name, f"{c.status}: {c.detail}") for c in checks),
    ]
    record |= {"checks": [check._asdict() for check in checks], "ok": not failed}
    show(Summary(f"{passed} of {passed + len(failed)} checks passed", facts, []), record, as_json)
    if failed:
        raise RuntimeError(f"Failed checks: {', '.join(check.name for check in failed)}.")


def _versions() -> dict[str, str]:
    from importlib.metadata import distributions

    from gpucvi.io.folder import versions

    found = versions("pandas", "pyarrow")
    for package in distributions():
        if (name := (package.name or "").lower().replace("_", "-")).startswith(_OPTIONAL):
            found[name] = package.version
    return found


def _devices() -> Iterator[str]:
    from gpucvi.backend import get_backend

    runtime = get_backend("cuda").xp.cuda.runtime
    driver = runtime.driverGetVersion()
    for number in range(runtime.getDeviceCount()):
        device = runtime.getDeviceProperties(number)
        yield (
            f"{device['name'].decode()}, {device['totalGlobalMem'] / 2**30:.0f} GiB, compute "
            f"capability {device['major']}.{device['minor']}, "
            f"driver for CUDA {driver // 1000}.{driver % 1000 // 10}"
        )
