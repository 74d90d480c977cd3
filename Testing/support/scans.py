"""Small images and masks for tests."""

from functools import cache

import numpy as np
import SimpleITK as sitk

from radscore.imaging.synthetic import synthetic_case

CT_PARAMETERS = {"setting": {"resampledPixelSpacing": [1, 1, 1]}, "imageType": {"Original": {}, "Wavelet": {}}}


@cache
def get_small_case():
    """Return a synthetic CT with an 18 mm tumor, and its mask. They are cached, and must not be modified."""
    return synthetic_case(size=(80, 64, 20), radius_mm=9)


def read_reference_case(data, name):
    return tuple(sitk.ReadImage(data / "pyradiomics_reference" / f"{name}_{part}.nrrd") for part in ("image", "label"))


def get_voxels(image):
    return sitk.GetArrayFromImage(image)


def create_image_like(image, array):
    result = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
    result.CopyInformation(image)
    return result


def keep_largest_slice(mask, axis=0):
    """Return `mask` with only its largest slice along the array axis `axis`."""
    array = np.moveaxis(get_voxels(mask), axis, 0)
    array[np.arange(len(array)) != array.sum((1, 2)).argmax()] = 0
    return create_image_like(mask, np.moveaxis(array, 0, axis))
