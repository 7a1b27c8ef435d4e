"""Device arrays that hold NumPy arrays, and the wrapping that keeps the two kinds apart."""

import operator
import sys
from types import SimpleNamespace

import numpy as np

from tests.emulation import signatures

SIGNATURES = signatures.read()

# Parameters that CuPy reads on the host, and those on which it calls array methods.
_HOST = {"shape", "axis", "kth", "k", "n", "N", "M", "start", "stop", "step", "num", "reps"}
_HOST |= {"newshape", "repeats"}
_DEVICE = {"a", "a1", "a2", "ar", "array", "condition", "element", "test_elements", "keys"}
_DEVICE |= {"weights", "sorter", "out"}


class Device:
    id = 0
    compute_capability = "90"
    mem_info = (8 << 30, 8 << 30)

    def __init__(self, device=None):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def synchronize(self):
        pass


class ndarray:
    __module__ = "cupy"
    __slots__ = ("__weakref__", "_host")
    __hash__ = None
    __array_priority__ = 100
    device = Device()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("A device array does not convert to NumPy implicitly; use .get().")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        # NumPy turns a scalar on the left of a comparison into an array.
        inputs = (x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs)
        return getattr(getattr(_cupy(), ufunc.__name__), method)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        module = _cupy().linalg if "linalg" in function.__module__ else _cupy()
        if not hasattr(module, function.__name__):
            return NotImplemented
        return getattr(module, function.__name__)(*arguments, **options)

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    def __dlpack__(self, **options):
        return SimpleNamespace(device_array=self)  # which no host library accepts

    def __dlpack_device__(self):
        return 2, 0

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def T(self):
        return wrap(self._host.T)

    def get(self, stream=None, order="C", out=None, blocking=True):
        return self._host.copy(order)

    def set(self, arr, stream=None):
        assert isinstance(arr, np.ndarray)
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        assert self._host.flags.forc
        self._host[...] = arr

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        key = _index(key)
        # With an ellipsis, one element comes as a view, as it does in CuPy.
        return wrap(self._host[key if any(part is ... for part in key) else (*key, ...)])

    def __setitem__(self, key, value):
        key, value = _index(key), operand(value)
        if all(isinstance(part, np.ndarray) and part.dtype.kind in "iu" for part in key):
            key = np.broadcast_arrays(*key)
            if key and key[0].ndim == 1:  # among repeated indices, any value may win
                order = np.random.default_rng(0).permutation(len(key[0]))
                value = np.broadcast_to(value, order.shape + self.shape[len(key) :])[order]
                key = [part[order] for part in key]
        self._host[tuple(key)] = value

    def __reduce__(self):
        return wrap, (self.get(),)


def _cupy():
    return sys.modules[__package__]


def wrap(value):
    """Put NumPy's results on the device."""
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(wrap, value))
    if isinstance(value, np.dtype):
        return value
    host = np.asarray(value)
    if host.dtype.kind not in "biufc" or host.dtype == np.longdouble:
        raise ValueError(f"Unsupported dtype {host.dtype}")
    array = ndarray()
    array._host = host
    return array


def operand(value):
    """Return what an elementwise kernel may take: a device array or a host scalar."""
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, int | float | complex | np.number | np.bool_):
        return value
    raise TypeError(f"Unsupported type {type(value)} beside device arrays")


def _unwrap(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    return operand(value) if isinstance(value, ndarray | np.ndarray) else value


def _index(key):
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(part._host if isinstance(part, ndarray) else part for part in parts)


def _holds_device_array(value):
    return any(isinstance(v, ndarray) for v in (value if isinstance(value, tuple) else (value,)))


def _check(name, given):
    for parameter, value in given.items():
        if parameter in _HOST and _holds_device_array(value):
            raise TypeError(f"`{parameter}` of {name} must be on the host; use int() or float().")
        if parameter == "tup" and not all(isinstance(part, ndarray) for part in value):
            raise TypeError(f"{name} joins only device arrays.")
        on_device = parameter in _DEVICE or (parameter == "x" and name != "where")
        if on_device and not isinstance(value, ndarray | None):
            raise TypeError(f"`{parameter}` of {name} must be a device array, not {type(value)}.")
        if parameter in ("x", "y", "a_min", "a_max", "fill_value") and value is not None:
            operand(value)
    if name.endswith("searchsorted") and not isinstance(given["v"], ndarray | int | float):
        raise NotImplementedError("CuPy searches only for device arrays and Python numbers.")
    if given.get("kind") not in (None, "stable"):
        raise ValueError(f"CuPy's {name} does not take kind={given['kind']!r}.")
    if name == "ndarray.astype" and given.keys() & {"casting", "subok"}:
        raise TypeError("CuPy's astype takes neither casting nor subok.")
    if name == "unique" and given.get("axis") is not None:
        raise NotImplementedError("CuPy's unique(axis=...) compares rows in a Python loop.")


def strict(name, function, convert=wrap):
    """Return a NumPy function that takes only what CuPy's takes, and works on device arrays."""
    signature = SIGNATURES[name]

    def call(*arguments, **options):
        given = signature.bind(*arguments, **options).arguments
        _check(name, given)
        options = {key: _unwrap(value) for key, value in options.items()}
        if name.endswith("argsort") and "kind" not in given:
            options["kind"] = "stable"
        with np.errstate(all="ignore"):
            result = function(*_unwrap(arguments), **options)
        if given.get("out") is not None:
            return given["out"]
        return None if result is None else convert(result)

    return call


class ufunc:
    """An elementwise function, with the few of NumPy's ufunc methods that CuPy implements."""

    def __init__(self, function):
        self._function, self.name = function, function.__name__

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        if len(operands) > self._function.nin:
            *operands, out = operands
        options = {} if out is None else {"out": out._host}
        with np.errstate(all="ignore"):
            result = self._function(
                *map(operand, operands), dtype=dtype, casting=casting, **options
            )
        return wrap(result) if out is None else out

    def _method(self, method, names):
        if self.name not in names:
            raise NotImplementedError(f"CuPy has no {self.name}.{method}.")
        return getattr(self._function, method)

    def at(self, a, indices, b=None):
        # CuPy has maximum.at and minimum.at too, but they round float64 to float32.
        at = self._method("at", ("add",))
        if a.dtype.name not in ("int32", "uint32", "uint64", "float32", "float64"):
            raise TypeError(f"CuPy has no {self.name}.at for {a.dtype}.")
        at(a._host, _index(indices), np.asarray(operand(b)).astype(a.dtype))

    def outer(self, A, B):
        return wrap(self._function.outer(A._host, B._host))

    def reduce(self, array, axis=0, dtype=None, keepdims=False):
        reduce = self._method("reduce", ("add", "multiply"))
        return wrap(reduce(array._host, axis, dtype, keepdims=keepdims))

    def accumulate(self, array, axis=0, dtype=None):
        return wrap(self._method("accumulate", ("add", "multiply"))(array._host, axis, dtype))

    def reduceat(self, array, indices, axis=0, dtype=None):
        return wrap(self._method("reduceat", ("add",))(array._host, *_index(indices), axis, dtype))


def _add_operator(name, function):
    def forward(self, *other):
        with np.errstate(all="ignore"):
            return wrap(function(self._host, *map(operand, other)))

    def reflected(self, other):
        with np.errstate(all="ignore"):
            return wrap(function(operand(other), self._host))

    def in_place(self, other):
        with np.errstate(all="ignore"):
            getattr(operator, f"__i{name}__")(self._host, operand(other))
        return self

    setattr(ndarray, f"__{name}__", forward)
    if hasattr(operator, f"__i{name}__"):
        setattr(ndarray, f"__r{name}__", reflected)
        setattr(ndarray, f"__i{name}__", in_place)


def _add_members():
    arithmetic = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
    for name in f"{arithmetic} eq ne lt le gt ge neg pos abs invert".split():
        _add_operator(name, getattr(operator, f"__{name}__"))
    for name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides"):
        setattr(ndarray, name, property(operator.attrgetter(f"_host.{name}")))
    # There is no __index__ and no __round__: CuPy's arrays have neither.
    for name in ("len", "bool", "int", "float", "repr", "str", "format"):
        method = getattr(np.ndarray, f"__{name}__")
        setattr(ndarray, f"__{name}__", lambda self, *rest, f=method: f(self._host, *rest))
    for name in SIGNATURES:
        owner, _, method = name.partition(".")
        if owner == "ndarray":
            convert = (lambda value: value) if method in ("item", "tolist", "tobytes") else wrap
            setattr(ndarray, method, strict(name, getattr(np.ndarray, method), convert))


_add_members()
