"""Draw the picture in docs/images from generated data: python scripts/draw_images.py"""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import gpucvi

FOLDER = Path(__file__).parents[1] / "docs" / "images"
EXAMPLES = {"moons": "Two moons", "rings": "Rings", "embedding": "32 dimensions"}


def main():
    figure = Figure((10.5, 3.4), layout="constrained")
    for ax, (example, title) in zip(figure.subplots(1, 3), EXAMPLES.items(), strict=True):
        best = gpucvi.select(gpucvi.read_features(example=example))
        best.plot(ax=ax)
        ax.set_title(
            f"{title}: {best.n_clusters} clusters, confidence {best.confidence:.2f}", size=11
        )
        ax.set_axis_off()
    FOLDER.mkdir(exist_ok=True)
    file = FOLDER / "select.png"
    figure.savefig(file, dpi=130)
    Image.open(file).convert("RGB").quantize(256).save(file, optimize=True)


if __name__ == "__main__":
    main()
