"""A Dask cluster on loopback, and clusterers that record or disturb what its workers do."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClusterMixin


def local_cluster(n_workers=2):
    """Start one-thread worker processes, which are restarted if they die."""
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages take a free port
        memory_limit=None,
        silence_logs=50,
    )


class Stripes(ClusterMixin, BaseEstimator):
    """Cuts the first column into k stripes. The first process to meet k=`fatal` kills itself."""

    def __init__(self, k=2, fatal=None, folder=None):
        self.k, self.fatal, self.folder = k, fatal, folder

    def fit(self, X, y=None):
        if self.k == self.fatal and not (flag := Path(self.folder, "killed")).exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        self.labels_ = np.argsort(np.argsort(X[:, 0])) * self.k // len(X)
        return self


class Counted:
    """Leaves a line with the process's id in a file each time it is unpickled."""

    def __init__(self, file):
        self.file = file

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.file, "a") as lines:
            print(os.getpid(), file=lines)


def meet(_, folder):
    """Wait until a second process is here too, or give up. Return this one's id."""
    Path(folder, str(os.getpid())).touch()
    for _ in range(3000):
        if len(os.listdir(folder)) > 1:
            break
        time.sleep(0.01)
    return os.getpid()


def where(*_):
    return os.getpid()
