"""Draw the manual's pictures from generated data: python scripts/draw_images.py"""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import gpucvi

FOLDER = Path(__file__).parents[1] / "docs" / "images"
EXAMPLES = {"moons": "Two moons", "rings": "Rings", "embedding": "32 dimensions"}


def save(figure, name, dpi):
    """Write a picture with a palette, which keeps the file small."""
    file = FOLDER / f"{name}.png"
    figure.savefig(file, dpi=dpi)
    Image.open(file).convert("RGB").quantize(256).save(file, optimize=True)


def draw_selections():
    figure = Figure((10.5, 3.4), layout="constrained")
    for ax, (example, title) in zip(figure.subplots(1, 3), EXAMPLES.items(), strict=True):
        best = gpucvi.select(gpucvi.read_features(example=example))
        best.plot(ax=ax)
        ax.set_title(f"{title}: {best.n_clusters} clusters", size=11)
        ax.set_axis_off()
    save(figure, "select", 130)


def draw_gallery():
    """Draw the calls of docs/plots.md."""
    X = gpucvi.read_features(example="blobs")
    by_k = gpucvi.sweep(X, gpucvi.KMeans(), n_clusters=range(2, 11))
    labels = by_k["KMeans(n_clusters=5)"]
    calls = {
        "clusters": (X, labels),
        "silhouettes": (X, labels),
        "index": (X, by_k, "silhouette"),
        "boundary": (X, labels),
        "chains": (X, by_k["KMeans(n_clusters=3)"]),
        "decision_graph": (gpucvi.DensityPeaks().fit(X),),
        "reachability": (gpucvi.OPTICS(min_samples=20, min_cluster_size=150).fit(X),),
        "agreement": (by_k,),
        "coassociation": (by_k, labels),
    }
    for name, arguments in calls.items():
        figure = Figure((5.6, 4), layout="constrained")
        getattr(gpucvi, f"plot_{name}")(*arguments, ax=figure.subplots())
        save(figure, f"plot_{name}", 80)
    save(gpucvi.plot_cvibi(gpucvi.cvibi(X, by_k))[0].figure, "plot_cvibi", 70)


if __name__ == "__main__":
    draw_selections()
    draw_gallery()
