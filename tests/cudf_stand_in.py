"""A stand-in for cuDF over pandas and the emulated CuPy. It refuses what cuDF refuses."""

import sys
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import pandas as pd


def _wrap(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        return (DataFrame if value.ndim == 2 else Series)(value)
    return value


def _unwrap(value):
    return value._host if isinstance(value, _Table) else value


class _Positions:
    def __init__(self, host):
        self._host = host

    def __getitem__(self, key):
        return _wrap(self._host.iloc[key])


class _Table:
    def __init__(self, host):
        self._host = host

    def __getattr__(self, name):
        if name.startswith("_") or name in ("tolist", "to_list"):
            raise AttributeError(name)
        found = getattr(self._host, name)
        if not callable(found):
            return found
        return lambda *given, **options: _wrap(found(*map(_unwrap, given), **options))

    def __len__(self):
        return len(self._host)

    def __getitem__(self, key):
        return _wrap(self._host[key])

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a host NumPy array is not allowed.")

    def __iter__(self):
        raise TypeError("The object is not iterable.")

    @property
    def iloc(self):
        return _Positions(self._host)

    def to_pandas(self):
        return self._host.copy()

    def to_cupy(self, na_value=None):
        import cupy

        if na_value is None and self._host.isna().to_numpy().any():
            raise ValueError("Column must have no nulls.")
        kinds = [getattr(kind, "numpy_dtype", kind) for kind in pd.DataFrame(self._host).dtypes]
        gaps = {} if na_value is None else {"na_value": na_value}
        values = self._host.to_numpy(np.result_type(*kinds), **gaps)
        if values.dtype.kind not in "biuf":
            raise TypeError("CuPy does not support this type.")
        return cupy.asarray(values)


class DataFrame(_Table):
    __module__ = "cudf.core.dataframe"

    @property
    def columns(self):
        return self._host.columns

    def items(self):
        return ((name, Series(column)) for name, column in self._host.items())


class Series(_Table):
    __module__ = "cudf.core.series"

    @property
    def dtype(self):
        """NumPy's type, even where there are gaps."""
        return getattr(self._host.dtype, "numpy_dtype", self._host.dtype)

    def to_frame(self):
        return DataFrame(self._host.to_frame())

    def factorize(self):
        import cupy

        codes, distinct = self._host.factorize()
        return cupy.asarray(codes), Series(pd.Series(distinct))


@contextmanager
def stand_in_cudf():
    """Make `import cudf` give the stand-in, and yield a function from pandas to it."""
    module, real = ModuleType("cudf"), sys.modules.get("cudf")
    module.__version__, module.DataFrame, module.Series = "26.10.0", DataFrame, Series
    module.Index = type("Index", (), {})
    sys.modules["cudf"] = module
    try:
        yield _wrap
    finally:
        del sys.modules["cudf"]
        if real is not None:
            sys.modules["cudf"] = real
