"""Reading several labelings of the same rows, where there is no data to go with them."""

from typing import Any, NamedTuple

from gpucvi.backend import Backend, get_backend, on_device
from gpucvi.backend.work import LABELINGS
from gpucvi.data.labels import Partition, read_labels
from gpucvi.data.partitions import Candidate, read_partitions


class Members(NamedTuple):
    """Checked labelings of equal length."""

    backend: Backend
    partitions: list[Partition]  # one for each record that has labels
    records: tuple[Candidate, ...]
    on_device: bool  # whether the user gave any of them in GPU memory


def read_members(
    members: Any, backend: str, name: str = "members", *, classes: bool = False
) -> Members:
    """Check what `read_partitions` takes, and number each labeling on the backend that suits.

    `classes` is as for `read_labels`.
    """
    records = read_partitions(members, name)
    given = [record for record in records if record.labels is not None]
    if not given:
        raise ValueError(f"None of the {name} has labels. {records[0].reason}".strip())
    example = next((record for record in given if on_device(record.labels)), given[0]).labels
    device = get_backend(backend, example, LABELINGS)
    partitions: list[Partition] = []
    for record in given:
        n_rows = len(partitions[0].labels) if partitions else None
        title = f"{name}[{record.name}]"
        partitions.append(read_labels(device, record.labels, n_rows, title, classes=classes))
    return Members(device, partitions, records, on_device(example))
