"""Benchmark reading a DICOM series and a feature table against SimpleITK's series reader and pandas.

CPU seconds, the median of three warm runs on one thread. The brain MRI is real. The CT is the IBSI phantom's header
with 400 slices of synthetic 512 x 512 noise, and the table is synthetic. Tables are read to IDs and a float matrix:
all features, as for training, and ten, as for scoring.
"""

import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import SimpleITK as sitk

from benchmarks.common import DATA, limit_to_one_thread, measure_seconds, print_machine, print_table
from radscore.imaging.dicom.series import read_series
from radscore.tables import read_table, write_table


def write_large_ct(directory: Path) -> Path:
    with zipfile.ZipFile(DATA / "dicom_ct_rtstruct/ct_rtstruct.zip") as archive:
        dataset = pydicom.dcmread(archive.open(next(name for name in archive.namelist() if "IMG" in name)))
    directory.mkdir()
    dataset.Rows = dataset.Columns = 512
    dataset.PixelData = np.random.default_rng(0).integers(0, 2000, (512, 512), np.uint16).tobytes()
    for z in range(400):
        dataset.ImagePositionPatient, dataset.SOPInstanceUID = [0, 0, z], f"2.25.{z + 1}"
        dataset.save_as(directory / str(z))
    return directory


def read_series_with_gdcm(directory: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))


def read_features(path: Path, usecols: list[str] | None = None) -> tuple[list[str], np.ndarray]:
    table = read_table(path)
    return table.get_ids(), table.get_matrix((usecols or table.columns)[1:])


def compare_readers(name, path, *readers):
    """Return `name`, the CPU seconds of Radscore's and the reference's `readers` on `path`, and their speed ratio."""
    radscore_seconds, reference_seconds = (
        measure_seconds(partial(read, path), clock=time.process_time) for read in readers
    )
    return name, radscore_seconds, reference_seconds, reference_seconds / radscore_seconds


def main() -> None:
    limit_to_one_thread()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    print_machine("pydicom", "pandas")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        zipfile.ZipFile(DATA / "brain_t1c_dicom_seg/t1c_dicom.zip").extractall(directory)
        values = np.random.default_rng(0).normal(size=(2000, 2259)).tolist()
        columns = ["case_id", *(f"feature{number}" for number in range(2259))]
        write_table(directory / "table.csv", columns, ([number, *row] for number, row in enumerate(values)))
        subset_readers = [partial(read, usecols=columns[::225]) for read in (read_features, pd.read_csv)]
        jobs = [
            ("MRI, 248 x 256 x 176", directory / "T1c", read_series, read_series_with_gdcm),
            ("CT, 512 x 512 x 400", write_large_ct(directory / "ct"), read_series, read_series_with_gdcm),
            ("Table, 2,000 x 2,259", directory / "table.csv", read_features, pd.read_csv),
            ("Its IDs and ten features", directory / "table.csv", *subset_readers),
        ]
        print_table(
            ["Input", "Radscore, s", "SimpleITK or pandas, s", "Speed ratio"], (compare_readers(*job) for job in jobs)
        )


if __name__ == "__main__":
    main()
