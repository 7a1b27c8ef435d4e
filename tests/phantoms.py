"""Images and DICOM files for the tests, made from nothing."""

import numpy as np
from pydicom import Dataset, dcmwrite
from pydicom.dataset import FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian

SECRET = "Zyxwv"  # stands for a patient, in headers and file names


def phantom(side=96, seed=0):
    """Return a head in whole Hounsfield units, and its classes: -1 outside the field of view."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    truth = np.array([1, 2, 1, 0, -1])[np.searchsorted([0.5, 0.58, 0.66, 1], np.hypot(x, y))]
    noise = np.random.default_rng(seed).normal(0, 6, truth.shape)
    return np.rint(np.array([-1000, 40, 700])[truth] + noise), truth


def write_dicom(path, stored, photometric="MONOCHROME2", **tags):
    """Write stored values as a CT file that names a patient; a tag of None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(stored, photometric, 8 * stored.itemsize)
    usual = {
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "SeriesInstanceUID": "1.2.3",
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
        **dict.fromkeys(["PatientName", "PatientID", "SeriesDescription"], SECRET),
    }
    for name, value in (usual | tags).items():
        if name.startswith("PixelPadding"):
            dataset.add_new(name, "SS" if value < 0 else "US", value)
        elif value is not None:
            setattr(dataset, name, value)
    dcmwrite(path, dataset, enforce_file_format=True)
    return path


def write_head(path, **tags):
    """Write the phantom as scanners do: offset by 1024, and padded with -2000."""
    values, truth = phantom()
    stored = np.where(truth < 0, -2000, values + 1024).astype(np.int16)
    return write_dicom(path, stored, RescaleIntercept=-1024, PixelPaddingValue=-2000, **tags)


def item(**tags):
    """Return a DICOM sequence of one item."""
    dataset = Dataset()
    dataset.update(tags)
    return [dataset]
