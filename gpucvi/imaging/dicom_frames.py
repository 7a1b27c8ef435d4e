"""Where the frames of DICOM files lie, and their order in a stack."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def count_frames(header: Any) -> int:
    return int(header.get("NumberOfFrames") or 1)


def described_frames(header: Any) -> range:
    """Return the frames that have attributes of their own; else the first, to stand for all."""
    return range(len(header.get("PerFrameFunctionalGroupsSequence") or [header]))


def frame_group(header: Any, frame: int, name: str) -> Any:
    """Return what holds a frame's attributes: the named functional group, or else the header.

    An enhanced file keeps each group either with every frame, or once for all of them.
    """
    for kind, item in ("PerFrame", frame), ("Shared", 0):
        for groups in (header.get(f"{kind}FunctionalGroupsSequence") or [])[item : item + 1]:
            if found := groups.get(name):
                return found[0]
    return header


def planes(header: Any) -> frozenset[int | None]:
    """Return the axes that a file's frames face most nearly; None stands for an unknown one."""
    normals = (_normal(header, frame) for frame in described_frames(header))
    return frozenset(None if n is None else int(np.abs(n).round(2).argmax()) for n in normals)


def order_frames(headers: Sequence[Any], notes: list[str]) -> list[tuple[int, int]]:
    """Return each slice as its header's index and its frame's, for files that share their planes.

    The order is by position across the slices' plane, then instance number, then the order given.
    """
    frames = [(at, n) for at, header in enumerate(headers) for n in range(count_frames(header))]
    keys = [np.arange(len(frames))]
    numbers = [headers[at].get("InstanceNumber") for at, _ in frames]
    if all(number not in (None, "") for number in numbers):
        keys.append(np.array(numbers, int))
    places = [frame_group(headers[at], n, "PlanePositionSequence") for at, n in frames]
    corners = [place.get("ImagePositionPatient") for place in places]
    normal = _normal(headers[0], 0)
    if len(planes(headers[0])) > 1:
        notes.append("The frames lie in several planes, so they are not in order of position.")
    elif normal is not None and all(corners):
        keys.append(np.array(corners, float) @ normal)
        # The frames of a file without functional groups have one position between them.
        given = zip(frames, places, strict=True)
        n_given = sum(n == 0 or place is not headers[at] for (at, n), place in given)
        if len(np.unique(keys[-1])) < n_given:
            notes.append("Some slices share a position, as copies or phases do; all were kept.")
    elif len(headers) > 1:
        basis = "instance number" if len(keys) > 1 else "file name"
        notes.append(f"The slices have no positions, so they are in order of {basis}.")
    ordered = [frames[place] for place in np.lexsort(keys)]
    if sorted(ordered, key=lambda frame: frame[0]) != frames:
        notes.append("The frames were put in order of position, which frame_order records.")
    return ordered


def _normal(header: Any, frame: int) -> np.ndarray | None:
    group = frame_group(header, frame, "PlaneOrientationSequence")
    axes = np.array(group.get("ImageOrientationPatient") or [], float)
    return np.cross(axes[:3], axes[3:]) if axes.size == 6 else None
