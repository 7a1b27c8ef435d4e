"""What a case is, and the pieces of work that several groups share."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.speed.inputs import Data


class Side(NamedTuple):
    """One library's way to do a case's work: `call(module, loaded input)` returns the answer."""

    name: str
    module: str
    call: Callable
    loop: int = 0  # the work is `call(module, input, step)` for this many steps
    differs: str = ""  # why the answer is not comparable with ours
    shrink: int = 1  # it gets this many times fewer rows


class Case(NamedTuple):
    """A piece of work. `call(gpucvi, loaded input)` is ours.

    `measure` says what the floor and goal bound: "speed" is the peer's time over ours, "cost" is
    ours over the peer's, and "seconds" is ours.
    """

    name: str
    data: Data | None
    call: Callable
    peers: tuple[Side, ...] = ()
    measure: str = "speed"
    floor: float | None = None
    goal: float | None = None
    memory: tuple[str, float] | None = None  # "whole" or "extra", and the most gigabytes
    cold: bool = False  # time the very first call, and no other

    @property
    def sides(self):
        return Side("gpucvi", "gpucvi", self.call), *self.peers


class Command:
    """The answer of a command, which tells that the memory to report is a child process's."""


def python(*arguments, env=None):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=env
    )
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-200:]}")
    return Command()


def command(*arguments, env=None):
    """Run a gpucvi command that writes a folder."""
    with tempfile.TemporaryDirectory() as folder:
        return python("-m", "gpucvi", *arguments, "--out", f"{folder}/out", env=env)


def score(name, **options):
    """The call `module.name(X, y)`."""
    return lambda module, d: getattr(module, name)(d.X, d.y, **options)


def external(name, **options):
    """The call `module.name(y, z)`."""
    return lambda module, d: getattr(module, name)(d.y, d.z, **options)


def fit(name, **options):
    """The labels of the estimator `module.name`."""
    return lambda module, d: getattr(module, name)(**options).fit_predict(d.X)


def neighbors(_, d):
    """The mean distance to the 12th neighbour."""
    from gpucvi.data.dataset import read_dataset

    return (read_dataset(d.X).neighbors(12).costs[-1] ** 0.5).mean()


def spanning_tree(_, d):
    """The length of the Euclidean minimum spanning tree."""
    from gpucvi.data import dataset
    from gpucvi.geometry import spanning

    return (spanning.spanning_tree(dataset.read_dataset(d.X)).costs ** 0.5).sum()


def cvibi(gpucvi, d):
    return gpucvi.cvibi(d.X, list(d.members)).labels


def dce_ivi_of_members(gpucvi, d):
    return gpucvi.DCEIVI(list(d.members)).fit_predict(d.X)


def select(gpucvi, d):
    return gpucvi.select(d.X).labels


def silhouettes(gpucvi, d):
    return gpucvi.evaluate(d.X, list(d.members), indices=["silhouette"]).silhouette.tolist()


def consensus(method):
    def call(gpucvi, d):
        options = {"X": d.X} if method == "dce_ivi" else {"n_clusters": d.k}
        return gpucvi.fit_consensus(list(d.members), method=method, **options).labels

    return call


def ct_slice(name):
    """Return the path of a slice in the pydicom-data package."""
    from pydicom.data import get_testdata_file

    if (path := get_testdata_file(name, download=False)) is None:
        raise FileNotFoundError(f"{name} is missing: pip install pydicom-data")
    return path
