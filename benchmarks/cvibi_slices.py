"""Table 4 of the CVIBI paper, on the public CT slices of pydicom and pydicom-data."""

import numpy as np
import pandas as pd

import gpucvi
from benchmarks.cvibi_judges import MOST, ask_baselines
from gpucvi.imaging._intervals import best_intervals
from gpucvi.imaging.segment import segment

SLICES = {
    "head": "693_UNCR.dcm",
    "abdomen": "explicit_VR-UN.dcm",
    "skull base": "J2K_pixelrep_mismatch.dcm",
    "vertebra": "CT_small.dcm",
}
TISSUES = -1000, 40, 700  # HU of air, soft tissue and bone
GAP_PIXELS = 5000


def table4(draws):
    """The number of classes; * where air, soft tissue and bone fall in different ones."""
    from pydicom.data import get_testdata_file

    rows = {}
    for name, file in SLICES.items():
        path = get_testdata_file(file, download=False)
        if path is None:
            raise SystemExit(f"{file} is missing: pip install pydicom-data")
        values = segment(path).values
        pixels = np.sort(values[~np.isnan(values)]).astype(float)
        levels, level_of, counts = np.unique(pixels, return_inverse=True, return_counts=True)
        plain = best_intervals(levels, counts.astype(float), MOST + 1)
        sweeps = {"k-means, true counts": {k: s[level_of] for k, s in enumerate(plain[1:], 2)}}
        for title, method in ("k-means", "kmeans"), ("density peaks", "density_peaks"):
            found = (segment(path, method=method, n_classes=k) for k in range(2, MOST + 2))
            sweeps[title] = {each.n_classes: _by_pixel(pixels, each) for each in found}
            rows[name, title] = {
                "segment": _mark(pixels, _by_pixel(pixels, segment(path, method=method)))
            }

        X, every = pixels[:, None], -(-len(pixels) // GAP_PIXELS)
        thinned = {a: {k: s[::every] for k, s in sweep.items()} for a, sweep in sweeps.items()}
        gaps = ask_baselines(X[::every], thinned, ["GS"])
        for title, picks in ask_baselines(X, sweeps, ["DB", "DC"]).items():
            k = gaps[title]["GS"].max() + 1
            picks["GS"] = sweeps[title].get(k, np.zeros(len(X), int))
            picks["CVIBI"] = gpucvi.cvibi(X, list(sweeps[title].values())).labels
            marks = {judge: _mark(pixels, labels) for judge, labels in picks.items()}
            rows[name, title] = marks | rows.pop((name, title), {"segment": ""})
    yield pd.DataFrame(rows).T.rename_axis(["Slice", "Algorithm"])


def _by_pixel(pixels, found):
    return np.searchsorted(found.classes.low, pixels, side="right") - 1


def _mark(pixels, labels):
    apart = len(set(labels[np.searchsorted(pixels, TISSUES)])) == len(TISSUES)
    return f"{labels.max() + 1}{'*' * apart}"
