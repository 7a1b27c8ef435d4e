"""`gpucvi segment`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpucvi.cli import options
from gpucvi.cli.terminal import computing, show, working

if TYPE_CHECKING:
    from gpucvi.imaging.segmentation import Segmentation
    from gpucvi.report.summary import Summary

MethodName = StrEnum("MethodName", ["kmeans", "density_peaks"])

# Not a Path, whose checks would quote the name in an error.
ImagePath = Annotated[
    str, Argument(metavar="IMAGE", help="A DICOM file or series folder, a PNG or a TIFF.")
]
Out = Annotated[
    Path | None,
    Option(metavar="DIR", help="Write labels.tif, overlay.png, classes.csv and result.json here."),
]
Method = Annotated[MethodName, Option(help="How the values are clustered.")]
Classes = Annotated[int | None, Option(metavar="N", help="Use this number, and not CVIBI's.")]
Least = Annotated[
    int | None, Option(metavar="N", help="By default 2, or 3 for CT with air, tissue and bone.")
]
Most = Annotated[int, Option(metavar="N", help="The most classes that CVIBI may choose.")]
Padding = Annotated[float | None, Option(metavar="VALUE", help="Leave out pixels of this value.")]
Hounsfield = Annotated[bool, Option("--hounsfield", help="The values are Hounsfield units.")]
Series = Annotated[int | None, Option(metavar="N", help="Which of a folder's series to read.")]
BurnedIn = Annotated[
    bool, Option("--allow-burned-in", help="Go on though the pixels show patient details.")
]
Seed = Annotated[int, Option(min=0, metavar="N", help="Every seed gives the same result.")]

_FILES = "labels.tif", "overlay.png", "classes.csv"
_METHODS = {"kmeans": "exact k-means", "density_peaks": "density peaks"}
_REASONS = {
    "cvibi": "chosen by CVIBI",
    "n_classes": "as asked",
    "levels": "one for each value in the image",
    "min_classes": "the fewest allowed, as CVIBI preferred no number",
}


def segment(
    image: ImagePath,
    out: Out = None,
    method: Method = MethodName.kmeans,
    classes: Classes = None,
    min_classes: Least = None,
    max_classes: Most = 10,
    padding: Padding = None,
    hounsfield: Hounsfield = False,
    series: Series = None,
    allow_burned_in: BurnedIn = False,
    backend: options.Backend = options.BackendName.auto,
    seed: Seed = 0,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Split a CT scan or another image into classes of value."""
    with working() as report:
        from gpucvi.imaging.segment import segment as segment_image
        from gpucvi.io.encoding import encode_csv
        from gpucvi.io.folder import ResultFolder, fingerprint

        settings: dict[str, Any] = {
            "method": method.value,
            "n_classes": classes,
            "min_classes": min_classes,
            "max_classes": max_classes,
            "backend": backend.value,
        }
        inputs = [Path(image)] if os.path.exists(image) else []
        if out is not None:  # whose result a folder holds can be told only from the pixels
            ResultFolder(out, _FILES, "", True, inputs)
        with computing() as warnings:
            found = segment_image(
                image,
                padding=padding,
                hounsfield=hounsfield,
                series=series,
                allow_burned_in=allow_burned_in,
                random_state=seed,
                progress=report,
                **settings,
            )
        record = _record(found, warnings)
        if out is not None:
            run = fingerprint(["segment", settings, found.units, found.window], [found.values])
            folder = ResultFolder(out, _FILES, run, force, inputs)
            table = encode_csv(dict(found.classes.reset_index().assign(units=found.units).items()))
            files = dict(zip(_FILES, [found.to_tiff(), found.to_png(), table], strict=True))
    if out is not None:
        record = folder.write(files, record)
    show(_summarise(found, record, saved=out is not None), record, as_json)


def _record(found: "Segmentation", warnings: list[str]) -> dict[str, Any]:
    from gpucvi.io.folder import make_record

    orders = "file_order", "frame_order"
    kept = "units", "method", "chosen_by", "source", *orders, "bin_width", "backend"
    answer = {
        "n_classes": found.n_classes,
        "classes": found.classes.reset_index().to_dict("records"),
        **{key: getattr(found, key) for key in kept},
        "shape": found.labels.shape,
        "n_left_out": found.labels.size - int(found.classes.pixels.sum()),
        "curve": found.table.reset_index().to_dict("records"),
        "notes": [*found.notes, *dict.fromkeys(warnings)],
    }
    return make_record("segment", answer)


def _summarise(found: "Segmentation", record: dict[str, Any], saved: bool) -> "Summary":
    from gpucvi._runtime.wording import count
    from gpucvi.report.summary import Summary

    facts = [("Image", f"{' x '.join(map(str, record['shape']))} pixels of {found.source}")]
    if record["n_left_out"]:
        facts.append(("Left out", f"{count(record['n_left_out'], 'pixel')} of padding"))
    facts += [("Note", note) for note in record["notes"]]
    facts.append(("Ran on", f"{found.backend}, by {_METHODS[found.method]}"))
    written = f"{', '.join(_FILES)} and result.json"
    facts.append(("Saved", written if saved else "nothing; add --out DIR to write the images"))
    units = f" ({found.units})" if found.units else ""
    rows = [["Class", f"low{units}", f"high{units}", f"mean{units}", "pixels", "share"]]
    for row in found.classes.itertuples():
        values = f"{row.low:.6g}", f"{row.high:.6g}", f"{row.mean:.5g}"
        rows.append([str(row.Index), *values, f"{row.pixels:,}", f"{row.share:.1%}"])
    noun = "class" if found.n_classes == 1 else "classes"
    return Summary(f"{found.n_classes} {noun}, {_REASONS[found.chosen_by]}", facts, rows)
