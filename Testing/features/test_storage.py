"""File format, axis order, pixel type and label value do not change a feature."""

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.features.protocol import Protocol
from support.errors import get_codes
from support.scans import (
    CT_PARAMETERS,
    create_image_like,
    get_small_case,
    get_voxels,
    keep_largest_slice,
    read_reference_case,
)
from support.stock import approximate_features, extract_stock_features


def create_file_writer(directory, suffix):
    def store_case(image, mask):
        for name, part in (("image", image), ("mask", mask)):
            sitk.WriteImage(part, directory / f"{name}{suffix}")
        return directory / f"image{suffix}", directory / f"mask{suffix}"

    return store_case


def crop_mask(mask):
    z, y, x = (slice(int(i.min()), int(i.max()) + 1) for i in np.nonzero(get_voxels(mask)))
    return mask[x, y, z]


def list_storage_variants(directory):
    return {
        "flipped": lambda image, mask: (sitk.Flip(image, [True, False, True]), sitk.Flip(mask, [True, False, True])),
        "permuted": lambda image, mask: (sitk.PermuteAxes(image, [2, 0, 1]), sitk.PermuteAxes(mask, [2, 0, 1])),
        "reoriented mask": lambda image, mask: (image, sitk.DICOMOrient(mask, "SRA")),
        "nifti": create_file_writer(directory, ".nii.gz"),
        "mha": create_file_writer(directory, ".mha"),
        "float": lambda image, mask: (sitk.Cast(image, sitk.sitkFloat32), mask),
        "label 255": lambda image, mask: (image, mask * 255),
        "label 1/255": lambda image, mask: (image, sitk.Cast(mask, sitk.sitkFloat32) * (1 / 255)),
        "cropped mask": lambda image, mask: (image, crop_mask(mask)),
    }


@pytest.mark.parametrize("protocol", ["ct", "gastric-msi", "nsclc-pdl1"])
@pytest.mark.parametrize("source", ["synthetic", "lung1"])
def test_storage_does_not_change_features(extract, source, protocol, tmp_path, request):
    case = get_small_case() if source == "synthetic" else read_reference_case(request.getfixturevalue("data"), source)
    expected = extract(*case, protocol)
    for name, store_case in list_storage_variants(tmp_path).items():
        if source == "synthetic" or name != "nifti" or protocol == "ct":  # compressing a whole CT is slow
            actual = extract(*store_case(*case), protocol)
            assert actual.features == approximate_features(expected.features), name
            assert actual.notices == expected.notices, name


def test_as_stored_orientation_matches_pyradiomics(extract):
    image, mask = (sitk.Flip(part, [True, True, False]) for part in get_small_case())
    expected = extract_stock_features(image, mask, CT_PARAMETERS)
    assert extract(image, mask, Protocol(orientation="as-stored", **CT_PARAMETERS)).features == approximate_features(
        expected
    )
    reoriented = extract(image, mask, Protocol(**CT_PARAMETERS))
    assert reoriented.features != approximate_features(expected)
    assert get_codes(reoriented.notices) == ["reoriented"]


@pytest.mark.parametrize("parameters", [{}, CT_PARAMETERS])
def test_uint8_binning_equals_int16(extract, parameters):
    image, mask = get_small_case()
    array = np.random.default_rng(0).integers(0, 250, get_voxels(image).shape)
    expected = extract_stock_features(create_image_like(image, array.astype(np.int16)), mask, parameters)
    assert extract(
        create_image_like(image, array.astype(np.uint8)), mask, Protocol(**parameters)
    ).features == approximate_features(expected)


def test_resampling_ignores_pixel_type(extract):
    image, mask = get_small_case()
    expected = extract_stock_features(image, mask, CT_PARAMETERS)
    assert extract_stock_features(sitk.Cast(image, sitk.sitkFloat32), mask, CT_PARAMETERS) != approximate_features(
        expected
    )
    assert extract(sitk.Cast(image, sitk.sitkFloat64), mask, CT_PARAMETERS).features == approximate_features(expected)


@pytest.mark.parametrize("engine", ["pyradiomics", "kernels"])
def test_two_slice_resampling_is_deterministic(data, engine):
    from scipy import ndimage

    image, mask = (sitk.ReadImage(data / f"lidc_nodules/{part}/LIDC0777_n4.nii.gz") for part in ("images", "masks"))
    image, mask = sitk.DICOMOrient(image, "LPS"), sitk.DICOMOrient(mask, "LPS")
    assert image.GetSize()[2] == 2
    runs = [radscore.extract(image, mask, CT_PARAMETERS, engine=engine).features for _ in range(12)]
    assert all(run == runs[0] for run in runs)

    # SciPy's cubic spline on the same grid is an independent check.
    spacing, shape = np.array(image.GetSpacing()[::-1]), np.array(get_voxels(image).shape)
    axes = [(np.arange(np.ceil(n * s)) + 0.5) / s - 0.5 for n, s in zip(shape, spacing, strict=True)]
    points = np.array(np.meshgrid(*(a[a < n - 0.5] for a, n in zip(axes, shape, strict=True)), indexing="ij"))
    inside = get_voxels(mask)[tuple(np.floor(points + 0.5).astype(int))] > 0
    values = np.trunc(ndimage.map_coordinates(get_voxels(image).astype(float), points, mode="mirror"))[inside]
    assert runs[0]["original_firstorder_Mean"] == pytest.approx(values.mean())
    assert runs[0]["original_firstorder_Minimum"] == values.min()


def test_background_does_not_change_mr_normalization(extract):
    image, mask = get_small_case()
    image = sitk.Clamp(image + 1000, lowerBound=0)
    padded = [sitk.ConstantPad(part, [0, 0, 0], [64, 64, 0]) for part in (image, mask)]
    names = ["original_firstorder_Mean", "original_firstorder_Variance"]
    expected = extract(image, mask, "mr", features=names).features
    assert extract(*padded, "mr", features=names).features == approximate_features(expected)


@pytest.mark.parametrize("protocol", ["ct-slice", "gastric-msi"])
@pytest.mark.parametrize(("plane", "axes"), [("coronal", (1, 0, 2)), ("sagittal", (1, 2, 0))])
def test_slice_plane_does_not_change_features(extract, protocol, plane, axes):
    image, mask = get_small_case()
    slice_mask = keep_largest_slice(mask)

    def transpose_image(part):
        transposed = sitk.GetImageFromArray(get_voxels(part).transpose(axes))
        transposed.SetSpacing([part.GetSpacing()[2 - axis] for axis in axes[::-1]])
        return transposed

    expected = extract(image, slice_mask, protocol).features
    assert extract(transpose_image(image), transpose_image(slice_mask), protocol).features == approximate_features(
        expected
    )


def test_ct_slice_ignores_thickness_and_neighbors(extract):
    image, mask = get_small_case()
    expected = extract(image, mask, "ct-slice").features
    index = int(get_voxels(mask).sum((1, 2)).argmax())
    single_slices = [part[:, :, index : index + 1] for part in (image, mask)]
    for part in single_slices:
        part.SetSpacing((0.875, 0.875, 5))
    protocol = radscore.load_protocol("ct-slice")
    actual = extract(*single_slices, protocol).features
    assert {n: v for n, v in actual.items() if protocol.is_trainable(n)} == approximate_features(
        {n: v for n, v in expected.items() if protocol.is_trainable(n)}
    )
    assert not any("_shape_" in name for name in actual)
    assert all(value > 1 for name, value in actual.items() if name.endswith("firstorder_Variance"))
