"""How much memory is left."""

import math
import os
from contextlib import suppress
from pathlib import Path

# A container's limit, use, and statistic for the file cache it can drop: cgroup v2, then v1.
_CGROUPS = [
    ("/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    (
        "/sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
]


def free_bytes() -> float:
    """Return the bytes that a new array can take, or infinity where the system does not tell."""
    limits = [math.inf]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        limits.append(1024 * _read_entry(Path("/proc/meminfo"), "MemAvailable:"))
    for folder, limit, use, cache in _CGROUPS:
        with suppress(OSError, ValueError):  # no such group, or no limit
            left = int(Path(folder, limit).read_text()) - int(Path(folder, use).read_text())
            limits.append(left + _read_entry(Path(folder, "memory.stat"), cache))
    return min(limits)


def _read_entry(path: Path, key: str) -> int:
    words = path.read_text().split()
    return int(words[words.index(key) + 1])
