"""Turning the data that people have into one dense matrix of finite numbers.

    encoder, encoded = fit_encoder(X, columns=None, metric=None, seed=0)
    encoded = encoder.encode(X_new)

`X` is an array, a dataframe of any library, a sparse matrix or an AnnData object. An array of
finite numbers passes through without a copy, and data on a GPU gives a matrix there. Arrays and
columns of vectors keep int8, uint8 and float16, so read the matrix with `read_rows`.

`encoded.X` holds the rows that have a usable value. `encoded.usable` marks them among all rows,
and is None if that is all of them. `encoded.spread(values, fill)` gives one value to every row.
A row is encoded alike whichever rows come with it. `encoded.thinned()` is what the pool clusters.

An `Encoder` is plain data, which is saved without pickle. It describes

- the input: `columns` (the names of those in use, which new rows need; None without names),
  `uses` (each column's name, with "number", "category", "ordered category", "place", "vector" or
  "left out: " and the reason), `left_out` (only those reasons), `part` (what was read of an AnnData
  object) and `notes` (sentences for the user);
- each column of the matrix: `names`, `sources` (equal for the columns of one category or place)
  and `weighted` (already scaled, so that nothing may rescale it);
- the distance: `metric` is the user's, and `encoded_metric`, "euclidean" or "cosine", stands for it
  on the matrix.

A `Selection` keeps it as `encoder`. Rows without a usable value have the label -1 there, and are
noise. The rule for leaving columns out is in `gpucvi.data.roles`.
"""

from gpucvi.data.preprocessing.encoder import Encoded, Encoder, encoded_metric
from gpucvi.data.preprocessing.fitting import METRICS, fit_encoder

__all__ = ["METRICS", "Encoded", "Encoder", "encoded_metric", "fit_encoder"]
