"""The cache of compiled code, which rests on parts of numba that numba does not promise to keep."""

import inspect
import runpy

import numba
import pytest
from numba.core import caching

from gpucvi.backend.cpu import _cache

CHANGED = f"numba {numba.__version__} has changed what backend/cpu/_cache.py builds on"


def sample(x):
    return 2 * x


@pytest.mark.parametrize(
    ("base", "method", "parameters"),
    [
        ("UserWideCacheLocator", "ensure_cache_path", []),
        ("InTreeCacheLocator", "ensure_cache_path", []),
        ("InTreeCacheLocator", "get_cache_path", []),
        ("InTreeCacheLocator", "get_suitable_cache_subpath", ["py_file"]),
        ("IndexDataCacheFile", "__init__", ["cache_path", "filename_base", "source_stamp"]),
        ("IndexDataCacheFile", "load", ["key"]),
        ("IndexDataCacheFile", "save", ["key", "data"]),
        ("IndexDataCacheFile", "_load_index", []),
        ("FunctionCache", "__init__", ["py_func"]),
    ],
)
def test_numba_has_the_methods_that_are_overridden_or_called(base, method, parameters):
    found = getattr(getattr(caching, base, None), method, None)
    assert found, f"{CHANGED}: {base}.{method} is gone"
    names = [name for name in inspect.signature(found).parameters if name != "self"]
    assert names == parameters, f"{CHANGED}: {base}.{method} takes {names}"


def test_numba_has_the_attributes_that_are_replaced():
    """Setting one that numba has renamed would raise no error, and do nothing."""
    cache = getattr(numba.njit(cache=True)(sample), "_cache", None)
    assert isinstance(cache, caching.FunctionCache), f"{CHANGED}: a dispatcher's _cache"
    for owner, name, kind in [
        (cache, "_cache_file", caching.IndexDataCacheFile),
        (cache, "_impl", caching.CompileResultCacheImpl),
        (cache, "_impl_class", type),
        (caching.CompileResultCacheImpl, "_locator_classes", list),
    ]:
        assert isinstance(getattr(owner, name, None), kind), f"{CHANGED}: {name}"


def test_code_is_reused_until_its_source_or_anything_it_imports_changes(tmp_path, monkeypatch):
    source, direct, indirect = (tmp_path / f"{name}.py" for name in ("sample", "errors", "other"))
    imports = "from gpucvi.backend.cpu.jit import kernel\nfrom gpucvi.errors import *\n"
    source.write_text(imports + "@kernel\ndef f(x): return x\n")
    direct.write_text("from gpucvi.other import CONSTANT\n")
    indirect.write_text("from gpucvi.errors import A_RING\n")
    monkeypatch.setattr(_cache, "_PACKAGE", tmp_path)

    def is_reused():
        _cache._digest.cache_clear()
        _cache._read.cache_clear()
        function = runpy.run_path(str(source), run_name=__name__)["f"]
        assert function(3) == 3
        return bool(function.stats.cache_hits)

    assert [is_reused(), is_reused()] == [False, True], CHANGED
    for file in source, direct, indirect:
        file.write_text(file.read_text() + "# edited\n")
        assert [is_reused(), is_reused()] == [False, True], CHANGED
