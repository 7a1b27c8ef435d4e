"""The small table that the commands are run on."""

import numpy as np
import pandas as pd

GROUPS = np.arange(120) % 3
X = np.random.default_rng(0).normal(size=(120, 2)) + 20 * np.eye(3, 2)[GROUPS]


def save(**columns):
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], **columns}).to_csv("data.csv", index=False)
