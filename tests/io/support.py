"""What the commands make of a table, for the tests of the readers."""

from types import SimpleNamespace

import numpy as np

from gpucvi.data.preprocessing import fit_encoder
from gpucvi.io.features import choose_features


def prepare(table, **options):
    """Return the values in use with NaN for gaps, their columns, and why the rest are left out."""
    features = choose_features(table, **options)
    encoder, _ = fit_encoder(features.X, features.columns)
    values = encoder.read(features.X)
    return SimpleNamespace(
        X=values,
        names=encoder.columns or list(table.entries),
        uses=encoder.uses,
        left_out=encoder.left_out | features.withheld,
        complete=~np.isnan(values).any(axis=1),
    )
