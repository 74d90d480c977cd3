"""Benchmark cases for extraction and feature maps: PyRadiomics' sample images, and ROIs derived from them."""

import numpy as np
import SimpleITK as sitk

from benchmarks.common import DATA

type ImageAndMask = tuple[sitk.Image, sitk.Image]


def read_sample(name: str) -> ImageAndMask:
    """Return the image and mask of the PyRadiomics sample `name`, in LPS orientation."""
    directory = DATA / "pyradiomics_reference"
    image, mask = (sitk.DICOMOrient(sitk.ReadImage(directory / f"{name}_{part}.nrrd")) for part in ("image", "label"))
    return image, mask == 1


def create_sphere_case(diameter_mm: float) -> ImageAndMask:
    """Return lung2 with a synthetic spherical mask of `diameter_mm` at the centroid of its tumor."""
    image, mask = read_sample("lung2")
    roi = sitk.GetArrayFromImage(mask)
    axes = zip(np.indices(roi.shape, sparse=True), np.argwhere(roi).mean(axis=0), image.GetSpacing()[::-1], strict=True)
    squared_distances = sum(((index - center) * spacing) ** 2 for index, center, spacing in axes)
    return image, _create_mask(squared_distances <= (diameter_mm / 2) ** 2, image)


def create_long_ct() -> ImageAndMask:
    """Return the image and mask of lung2, padded to 300 slices."""
    image, mask = read_sample("lung2")
    added_slice_count = 300 - image.GetDepth()
    below, above = (0, 0, added_slice_count // 2), (0, 0, added_slice_count - added_slice_count // 2)
    return sitk.MirrorPad(image, below, above), sitk.ConstantPad(mask, below, above)


def create_map_case() -> ImageAndMask:
    """Return lung2 at 1 mm, with its mask reduced to the central slices that contain about 19,000 voxels."""
    from radiomics.imageoperations import resampleImage

    image, mask = resampleImage(*read_sample("lung2"), resampledPixelSpacing=[1, 1, 1])
    roi = sitk.GetArrayFromImage(mask).astype(bool)
    areas = roi.sum(axis=(1, 2))
    roi[np.abs(areas.cumsum() - areas / 2 - areas.sum() / 2) > 19_000 / 2] = False
    return image, _create_mask(roi, image)


def keep_largest_slice(mask: sitk.Image) -> sitk.Image:
    """Return `mask` with every slice cleared except the one with the largest area."""
    roi = sitk.GetArrayFromImage(mask)
    roi[np.arange(len(roi)) != roi.sum(axis=(1, 2)).argmax()] = 0
    return _create_mask(roi, mask)


def _create_mask(roi: np.ndarray, image: sitk.Image) -> sitk.Image:
    mask = sitk.GetImageFromArray(roi.astype(np.uint8))
    mask.CopyInformation(image)
    return mask
