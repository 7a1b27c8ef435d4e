"""Write docs/api.md from the public names: python scripts/write_reference.py"""

import inspect
from pathlib import Path

import gpucvi

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """# API reference

Everything is importable from `gpucvi`. `help(gpucvi.select)` gives each name's parameters, formula
and errors in full.

| Convention | Rule |
|---|---|
| Data | NumPy, CuPy, dataframes, PyTorch tensors, lists, DLPack or the CUDA array interface; never modified. NaN, infinity and values beyond 1e140 are errors that name the cell. Device input gets CuPy arrays back, or NumPy arrays if CuPy is not usable |
| Dataframes | pandas, Polars, Arrow and cuDF are read alike. A null is NaN, dates and lists are errors, and the index is not read. A `Selection` matches columns by name; an estimator requires the same order, as in scikit-learn. Collect a lazy frame first |
| Labels | Any integers, strings or categoricals; a negative whole number is noise, also as text. External indices and `gpucvi.metrics` keep each distinct label apart, as scikit-learn does. Labels that gpucvi makes are numbered by first row |
| `noise=` | `"exclude"` drops noise rows, `"assign"` gives them the nearest cluster, and `"cluster"` makes them one more cluster. Whatever compares candidates assigns |
| `backend=` | `"auto"`, `"cpu"` or `"cuda"`; see [GPU](gpu.md) |
| `random_state=` | 0 by default. The thread count changes no result |
| `progress=` | Nothing is printed unless it is True; a function gets each line instead |
| Undefined scores | A single score raises `UndefinedScoreError`; tables hold NaN and a `reason` |
"""
SECTIONS = {
    "selection": "Selection",
    "candidates": "Candidates",
    "indices": "Indices",
    "cluster": "Clusterers",
    "ensemble": "Consensus",
    "plots": "Plots",
}


def parameters(item):
    """Return a signature without annotations; results and errors are not built by users."""
    if not (inspect.isfunction(item) or hasattr(item, "fit")):
        return ""
    signature = inspect.signature(item)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def render():
    sections = {title: [] for title in [*SECTIONS.values(), "Other"]}
    for name in sorted(gpucvi.__all__, key=str.lower):
        item = getattr(gpucvi, name)
        layer = getattr(item, "__module__", "gpucvi.").split(".")[1]
        summary = inspect.getdoc(item).partition("\n")[0]
        entry = f"- **`{name}`**`{parameters(item)}`  \n  {summary}\n".replace("**``", "**")
        sections[SECTIONS.get(layer, "Other")].append(entry)
    return HEAD + "".join(f"\n## {title}\n\n{''.join(rows)}" for title, rows in sections.items())


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
