"""How much memory is left."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpucvi._runtime.threads import thread_count

_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# By controller, which cgroup v2 leaves unnamed: the limit, the use, and the file cache's statistic.
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_bytes() -> float:
    """Return the bytes that a new array can take, or infinity where the system does not tell."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(1024 * _read_entry(_PROC / "meminfo", "MemAvailable:"))
    for controller, (limit, use, inactive) in _FILES.items():
        for folder in _groups(controller):
            with suppress(OSError, ValueError):  # no such group, or no limit
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                for cache in (
                    inactive,
                    inactive.replace("inactive", "active"),
                ):  # both can be dropped
                    left += _read_entry(folder / "memory.stat", cache)
                limits.append(max(left, 0))
    return min(limits)


def tiles_at_once() -> int:
    """Return how many tiles may be in memory together."""
    return thread_count()


def _groups(controller: str) -> Iterator[Path]:
    """Yield the groups that hold this process. Docker limits the root, and Slurm one below it."""
    folder = _CGROUPS / controller
    yield folder
    with suppress(OSError, ValueError):
        for line in (_PROC / "self" / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                for name in Path(path).parts[1:]:
                    yield (folder := folder / name)


def _read_entry(path: Path, key: str) -> int:
    words = path.read_text().split()
    return int(words[words.index(key) + 1])
