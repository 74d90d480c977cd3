"""Measure the time to score one case, compared with PyRadiomics extracting the same features.

The signature has nine features, on the original image, three wavelet bands and one LoG image, at 1 mm. The image is
lung2 padded to 512 x 512 x 300. In memory, both sides are warm, on one thread and without diagnostics; the memory is
the rise of the process's peak above the loaded image and mask. Cold, each side is a new process reading NRRD files.
"""

import compileall
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from radiomics import featureextractor, setVerbosity

import radscore
from benchmarks.common import DATA, limit_to_one_thread, measure_seconds, print_machine, print_table
from radscore.signature.reference import add_provenance
from radscore.signature.schema import Signature

FEATURES = [
    "original_shape_Sphericity",
    "original_firstorder_Skewness",
    "original_glcm_MCC",
    "original_gldm_LargeDependenceLowGrayLevelEmphasis",
    "wavelet-LHL_glszm_LargeAreaHighGrayLevelEmphasis",
    "wavelet-HLH_glrlm_GrayLevelNonUniformity",
    "wavelet-LLL_ngtdm_Coarseness",
    "wavelet-LLL_firstorder_Median",
    "log-sigma-3-0-mm-3D_glcm_Idm",
]


def create_parameters() -> dict:
    """Return PyRadiomics parameters that enable the filters and features of `FEATURES`."""
    classes: dict[str, list[str]] = {}
    for name in FEATURES:
        classes.setdefault(name.split("_")[1], []).append(name.split("_")[2])
    return {
        "setting": {"resampledPixelSpacing": [1, 1, 1], "additionalInfo": False},
        "imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [3.0]}},
        "featureClass": classes,
    }


def create_signature() -> Signature:
    """Return a signature of `FEATURES`. Its coefficients are arbitrary, since they do not affect the time."""
    model = {"kind": "linear", "coefficients": [1] * len(FEATURES)}
    fields = {"name": "nine", "protocol": create_parameters(), "features": [{"name": name} for name in FEATURES]}
    return add_provenance(Signature.model_validate(fields | {"model": model}))


def read_sample(name: str, slice_count: int = 0) -> list[sitk.Image]:
    """Return the image and mask of the PyRadiomics sample `name`, padded to at least `slice_count` slices."""
    image, mask = (sitk.ReadImage(DATA / f"pyradiomics_reference/{name}_{part}.nrrd") for part in ("image", "label"))
    added_slice_count = max(slice_count - image.GetDepth(), 0)
    padding = [0, 0, added_slice_count // 2], [0, 0, added_slice_count - added_slice_count // 2]
    return [sitk.MirrorPad(image, *padding), sitk.ConstantPad(mask, *padding)]


def read_memory_mb(key: str) -> float:
    """Return the field `key` of /proc/self/status in MB."""
    return next(int(row.split()[1]) for row in Path("/proc/self/status").read_text().splitlines() if key in row) / 1024


def measure_in_memory() -> list[object]:
    """Check that both tools agree on the 300-slice CT, and return the table row of their warm times."""
    case, signature = read_sample("lung2", 300), create_signature()
    Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM, the peak resident size
    baseline_mb = read_memory_mb("VmRSS")
    result = radscore.score(*case, signature)
    added_mb = read_memory_mb("VmHWM") - baseline_mb
    stock = featureextractor.RadiomicsFeatureExtractor(create_parameters())
    expected = stock.execute(*case)
    np.testing.assert_allclose(list(result.features.values()), [expected[name] for name in FEATURES], rtol=1e-6)
    radscore_seconds = measure_seconds(lambda: radscore.score(*case, signature), 5)
    stock_seconds = measure_seconds(lambda: stock.execute(*case))
    return [
        " x ".join(map(str, case[0].GetSize())) + " CT, in memory",
        stock_seconds,
        radscore_seconds,
        stock_seconds / radscore_seconds,
        added_mb,
    ]


def measure_command_line(name: str, slice_count: int) -> list[object]:
    """Return the table row of both command lines on the sample `name`, padded to `slice_count` slices."""
    with tempfile.TemporaryDirectory() as directory:
        for image, file in zip(case := read_sample(name, slice_count), ("ct.nrrd", "mask.nrrd"), strict=True):
            sitk.WriteImage(image, Path(directory, file))
        create_signature().save(Path(directory, "nine.json"))
        Path(directory, "parameters.json").write_text(json.dumps(create_parameters()))

        def time_command(program: str, *options: str) -> float:
            arguments = [Path(sys.executable).with_name(program), *options]
            return measure_seconds(lambda: subprocess.run(arguments, cwd=directory, check=True, capture_output=True), 5)

        stock_seconds = time_command("pyradiomics", "ct.nrrd", "mask.nrrd", "--param", "parameters.json")
        radscore_seconds = time_command("radscore", "score", "ct.nrrd", "mask.nrrd", "--signature", "nine.json")
    return [
        f"{name}, {case[0].GetDepth()} slices, cold command line",
        stock_seconds,
        radscore_seconds,
        stock_seconds / radscore_seconds,
        "",
    ]


if __name__ == "__main__":
    compileall.compile_dir(Path(radscore.__file__).parent, quiet=1)  # as pip does for PyRadiomics
    limit_to_one_thread()
    setVerbosity(60)
    print_machine()
    rows = [measure_in_memory(), measure_command_line("lung1", 0), measure_command_line("lung2", 300)]
    print_table(["Nine features", "PyRadiomics (s)", "radscore (s)", "Ratio", "Added memory (MB)"], rows)
