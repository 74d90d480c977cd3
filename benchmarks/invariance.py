"""Measure the effect of the storage format on LIDC nodule scores: `python -m benchmarks.invariance [STEP]`.

Every STEP-th of the 442 nodules is scored from its NIfTI files and from each variant. The scene needs slicer-core.
"""

import csv
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

import radscore
from benchmarks.common import DATA, print_table

SIGNATURES = ("lung-nodule", "lung-nodule-slice")


def list_variants(paths: Sequence[Path], directory: Path) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the name and the image and mask of each variant of the case in `paths`. Write files to `directory`."""
    image, mask = parts = [sitk.ReadImage(path) for path in paths]
    for part in parts:
        part.SetSpacing([float(str(np.float32(step))) for step in part.GetSpacing()])  # the precision stored in DICOM
    for name, orientation, suffix in (("NRRD", "LPS", ".nrrd"), ("NIfTI in LAS order", "LAS", ".nii")):
        files = [directory / f"{role}{suffix}" for role in ("image", "mask")]
        for part, file in zip(parts, files, strict=True):
            sitk.WriteImage(sitk.DICOMOrient(part, orientation), file)
        yield name, files
    yield "Edge slices and rows repeated", (sitk.ZeroFluxNeumannPad(image, [1, 0, 1], [0, 3, 2]), mask)
    fractional = sitk.Cast(image, sitk.sitkFloat32)
    fractional[0, 0, 0] += 0.5
    yield "Corner voxel + 0.5", (fractional, mask)
    for part in parts:
        part.SetOrigin((-166.3, -171.7, -120.2))
    yield "Another origin", parts
    if find_spec("slicer"):
        from radscore.slicer_ext.mrml.files import open_saved_scene, read_node_data
        from radscore.slicer_ext.mrml.session import suppress_vtk_messages

        sys.path.append(str(Path(__file__).parents[1] / "Testing"))
        from support.scenes import save_case

        scene_path = save_case(directory / "case.mrb", paths[0], {"Tumor": paths[1]})
        with suppress_vtk_messages(), open_saved_scene(scene_path) as scene:
            nodes = [scene.GetFirstNodeByClass(f"vtkMRML{kind}Node") for kind in ("ScalarVolume", "Segmentation")]
            for node in nodes:
                read_node_data(node)
            yield "Saved scene", nodes


def measure_differences(data: Path, step: int) -> dict[str, list[float]]:
    """Return, by variant, the largest change of a radscore for every `step`-th nodule in `data`."""
    with (data / "lidc_nodules/nodules.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[::step]
    signatures, differences = [radscore.load_signature(name) for name in SIGNATURES], defaultdict(list)

    def compute_scores(image: Any, mask: Any) -> np.ndarray:
        return np.array([radscore.score(image, mask, signature, engine="kernels").radscore for signature in signatures])

    with tempfile.TemporaryDirectory() as directory:
        for row in rows:
            paths = [data / "lidc_nodules" / row[role] for role in ("image", "mask")]
            expected = compute_scores(*paths)
            for name, case in list_variants(paths, Path(directory)):
                differences[name].append(float(np.abs(compute_scores(*case) - expected).max()))
    return differences


if __name__ == "__main__":
    results = measure_differences(DATA, int(sys.argv[1]) if sys.argv[1:] else 1)
    print_table(
        ["Variant", "Nodules", "Changed by over 1e-6", "Largest change"],
        ([name, len(deltas), sum(delta > 1e-6 for delta in deltas), max(deltas)] for name, deltas in results.items()),
    )
