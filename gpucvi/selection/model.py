"""The small fitted networks that `rank` and `finish` use. `benchmarks.ranker` fits them."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

FILE = Path(__file__).with_name("model.json")
CLIP = 5  # deviations from the mean, beyond which an input counts no further


class Network(NamedTuple):
    """A linear term plus one layer of rectified units, on standardised inputs."""

    inputs: list[str]
    mean: np.ndarray
    scale: np.ndarray
    linear: np.ndarray  # (inputs,)
    weights: np.ndarray  # (inputs, units)
    offsets: np.ndarray  # (units,)
    outputs: np.ndarray  # (units,)
    bias: float

    def __call__(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return one value for each row of a table."""
        X = np.array([columns[name] for name in self.inputs], np.float64).T
        X = ((X - self.mean) / self.scale).clip(-CLIP, CLIP)
        units = np.maximum(X @ self.weights + self.offsets, 0)
        return X @ self.linear + units @ self.outputs + self.bias

    def probability(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the logistic function of each value."""
        return (1 + np.tanh(self(columns) / 2)) / 2


class Judge(NamedTuple):
    """The networks that rank one kind of pool."""

    score: Network  # the log odds that a candidate is the best of its pool
    ari: Network  # the ARI that a candidate is expected to reach, if the data has groups
    no_groups: Network  # from each of the best splits, the probability that the data has none


class Model(NamedTuple):
    """All of `select`'s weights."""

    rows: Judge  # for a pool that was fitted to the rows themselves
    graph: Judge  # for a pool of the micro-clusters of large data
    noise: Network  # the probability that a row belongs nowhere


@cache
def load_model(file: Path = FILE) -> Model:
    """Read a model, by default the one that ships with the package."""

    def read(parts: dict) -> Network:
        arrays = {name: np.array(parts[name]) for name in Network._fields[1:-1]}
        return Network(parts["inputs"], **arrays, bias=parts["bias"])

    content = json.loads(file.read_bytes())
    judges = (
        Judge(*(read(content[kind][name]) for name in Judge._fields)) for kind in ("rows", "graph")
    )
    return Model(next(judges), next(judges), read(content["noise"]))
