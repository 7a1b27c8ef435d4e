"""Three groups in the plane, with the partitions for which tests hold reference values."""

from pathlib import Path

import pandas as pd

GROUPS = pd.read_csv(Path(__file__).parents[1] / "fixtures" / "three_groups.csv")
POINTS = GROUPS[["x", "y"]].to_numpy()
