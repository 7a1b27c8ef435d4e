"""The cache of compiled code, which rests on parts of numba that numba does not promise to keep."""

import inspect
import runpy
import subprocess
import sys

import numba
import pytest
from numba.core import caching

from gpucvi._runtime import kernel_cache

CHANGED = f"numba {numba.__version__} has changed what _runtime/kernel_cache.py builds on"


def sample(x):
    return 2 * x


@pytest.mark.parametrize(
    ("base", "method", "parameters"),
    [
        ("UserWideCacheLocator", "ensure_cache_path", []),
        ("InTreeCacheLocator", "ensure_cache_path", []),
        ("InTreeCacheLocator", "get_cache_path", []),
        ("InTreeCacheLocator", "get_suitable_cache_subpath", ["py_file"]),
        ("IndexDataCacheFile", "load", ["key"]),
        ("IndexDataCacheFile", "save", ["key", "data"]),
        ("IndexDataCacheFile", "flush", []),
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
    names = "sample", "_runtime/errors", "other"
    source, direct, indirect = (tmp_path / f"{name}.py" for name in names)
    direct.parent.mkdir()
    imports = "from gpucvi._runtime.jit import kernel\nfrom gpucvi._runtime.errors import *\n"
    source.write_text(imports + "@kernel\ndef f(x): return x\n")
    direct.write_text("from gpucvi.other import CONSTANT\n")
    indirect.write_text("from gpucvi._runtime.errors import A_RING\n")
    monkeypatch.setattr(kernel_cache, "_PACKAGE", tmp_path)

    def is_reused():
        kernel_cache._digest.cache_clear()
        kernel_cache._read.cache_clear()
        function = runpy.run_path(str(source), run_name=__name__)["f"]
        assert function(3) == 3
        return bool(function.stats.cache_hits)

    assert [is_reused(), is_reused()] == [False, True], CHANGED
    for file in source, direct, indirect:
        file.write_text(file.read_text() + "# edited\n")
        assert [is_reused(), is_reused()] == [False, True], CHANGED


KERNEL = "from gpucvi._runtime.jit import kernel\n@kernel\ndef f(x): return 2 * x\n"
DAMAGE = {
    "zeros in the code": lambda own, _: own[:1024] + bytes(4096) + own[5120:],
    "zeros at the start": lambda own, _: bytes(4096) + own[4096:],
    "one bit": lambda own, _: own[:2000] + bytes([own[2000] ^ 1]) + own[2001:],
    "cut short": lambda own, _: own[: len(own) // 2],
    "empty": lambda own, _: b"",
    "another signature's code": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_is_compiled_again(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (source := tmp_path / "sample.py").write_text(KERNEL)

    def count_reused():
        function = runpy.run_path(str(source), run_name=__name__)["f"]
        assert (function(3), function(0.25)) == (6, 0.5)
        return len(function.stats.cache_hits)

    assert count_reused() == 0
    first, second = (file for file in (tmp_path / "cache").rglob("*") if file.is_file())
    first.write_bytes(DAMAGE[damage](first.read_bytes(), second.read_bytes()))
    assert [count_reused(), count_reused()] == [1, 2]


RENAMING = """
import importlib, sys
from numba.core import caching
def without(owner, name):
    for module in "sample", "gpucvi._runtime.jit", "gpucvi._runtime.kernel_cache":
        sys.modules.pop(module, None)
    kept = getattr(owner, name)
    delattr(owner, name)
    importlib.import_module("gpucvi._runtime.jit")
    setattr(owner, name, kept)  # numba's own code knows the new name
    f = importlib.import_module("sample").f
    print(f(3), type(f._cache).__name__, len(f.stats.cache_hits))
without(caching, "UserWideCacheLocator")
without(caching, "CompileResultCacheImpl")
without(caching, "FunctionCache")
without(caching.IndexDataCacheFile, "load")
"""


def test_a_numba_with_other_private_names_gets_plain_caching(tmp_path):
    (tmp_path / "sample.py").write_text(KERNEL)
    output = subprocess.check_output([sys.executable, "-c", RENAMING], cwd=tmp_path, text=True)
    assert output.splitlines() == ["6 FunctionCache 0", *["6 FunctionCache 1"] * 3]
