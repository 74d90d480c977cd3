"""Reading of DICOM series."""

import io
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

from radscore.imaging.dicom import MODALITY
from radscore.imaging.dicom.series import read_series
from support.dicom import (
    create_box_outline,
    create_ct_slices,
    create_dataset,
    create_multiframe,
    create_noise_image,
    create_rtstruct,
    read_roi,
    run_tool,
    save_dataset,
    write_series,
)
from support.errors import get_codes, raises_error

OBLIQUE = Rotation.from_euler("xyz", (20, -10, 35), degrees=True).as_matrix()


def assert_images_equal(image, expected):
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(expected))
    for get_geometry in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        np.testing.assert_allclose(get_geometry(image), get_geometry(expected), atol=1e-5)


@pytest.mark.parametrize(
    "direction",
    [np.eye(3), np.diag([-1, 1, -1]), OBLIQUE, [[0, 0, -1], [1, 0, 0], [0, -1, 0]]],
    ids=["axial", "feet first", "oblique", "sagittal"],
)
def test_shuffled_slices_are_sorted(tmp_path, direction):
    image = read_series(write_series(create_ct_slices(create_noise_image(direction)), tmp_path)).image
    assert_images_equal(image, create_noise_image(direction))
    assert (image[MODALITY], image.GetPixelID()) == ("CT", sitk.sitkInt16)


def test_subdirectories_unrelated_files_and_duplicates(tmp_path):
    slices = create_ct_slices(create_noise_image())
    write_series(slices[:4], tmp_path / "DICOM" / "0001")
    write_series(slices[2:], tmp_path / "DICOM" / "0002" / "more")
    (tmp_path / "README.txt").write_text("Viewer on the disc")
    (tmp_path / "empty").touch()
    save_dataset(create_rtstruct(create_noise_image(), {}), tmp_path / "RS.dcm")
    save_dataset(create_ct_slices(create_noise_image(OBLIQUE))[0], tmp_path / "overview")
    save_dataset(
        create_ct_slices(create_noise_image(), SeriesInstanceUID="2.25.7", ImageType=["ORIGINAL", "LOCALIZER"])[0],
        tmp_path / "scout",
    )
    save_dataset(
        create_ct_slices(create_noise_image(), SeriesInstanceUID="2.25.8", Modality="RTDOSE")[0], tmp_path / "dose"
    )
    assert_images_equal(read_series(tmp_path).image, create_noise_image())


def test_single_slice_selects_its_series(tmp_path):
    write_series(create_ct_slices(create_noise_image()), tmp_path)
    save_dataset(create_ct_slices(create_noise_image(OBLIQUE), SeriesInstanceUID="2.25.7")[0], tmp_path / "other")
    assert_images_equal(read_series(tmp_path / "IM3").image, create_noise_image())


@pytest.mark.parametrize(("slope", "intercept"), [(0.25, -1024.5), (30, -70_000), (-1, 0)])
def test_per_slice_rescale(tmp_path, slope, intercept):
    slices, expected = (
        create_ct_slices(create_noise_image()),
        sitk.GetArrayFromImage(create_noise_image()).astype(float),
    )
    slices[2].update({"RescaleSlope": slope, "RescaleIntercept": intercept})
    expected[2] = (expected[2] + 2048) * slope + intercept
    np.testing.assert_array_equal(sitk.GetArrayFromImage(read_series(write_series(slices, tmp_path)).image), expected)


def write_enhanced_file(path):
    depths = [3, 0, 5, 1, 4, 2]
    stored = np.array([sitk.GetArrayFromImage(create_noise_image())[z] + 1000 + z for z in depths], np.uint16)
    dataset = create_multiframe(uid.EnhancedMRImageStorage, "MR", create_noise_image(OBLIQUE), depths, stored)
    for z, groups in zip(depths, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        groups.PixelValueTransformationSequence = [create_dataset(RescaleSlope=1, RescaleIntercept=-1000 - z)]
    return save_dataset(dataset, path)


def test_enhanced_multiframe_with_shuffled_frames(tmp_path):
    image = read_series(write_enhanced_file(tmp_path / "enhanced")).image
    assert_images_equal(image, create_noise_image(OBLIQUE))
    assert image[MODALITY] == "MR"


@pytest.mark.parametrize("tool", ["dcmcjpeg", "dcmcjpls", "dcmcrle", "dcmconv +td", "dcmconv +tb", "dcmconv -F +ti"])
def test_transfer_syntaxes_produce_same_voxels(tmp_path, tool):
    write_series(create_ct_slices(create_noise_image(OBLIQUE)), tmp_path / "classic")
    write_enhanced_file(tmp_path / "enhanced" / "file")
    for path in list(tmp_path.glob("*/*")):
        assert run_tool(*tool.split(), path, f"{path}.dcm").returncode == 0
        path.unlink()
    assert_images_equal(read_series(tmp_path / "classic").image, create_noise_image(OBLIQUE))
    assert_images_equal(read_series(tmp_path / "enhanced").image, create_noise_image(OBLIQUE))


def test_jpeg_2000(tmp_path):
    for path in write_series(create_ct_slices(create_noise_image()), tmp_path).iterdir():
        dataset, stream = pydicom.dcmread(path), io.BytesIO()
        Image.fromarray(dataset.pixel_array).save(stream, "JPEG2000", no_jp2=True)
        dataset.PixelData = encapsulate([stream.getvalue()])
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
        dataset.save_as(path)
    assert_images_equal(read_series(tmp_path).image, create_noise_image())


@pytest.fixture
def two_series(tmp_path):
    write_series(create_ct_slices(create_noise_image(), SeriesNumber=2, SeriesDescription="Arterial"), tmp_path / "a")
    venous = create_ct_slices(
        create_noise_image() + 7, SeriesInstanceUID="2.25.7", SeriesNumber=3, SeriesDescription="Venous"
    )
    write_series(venous, tmp_path / "b")
    return tmp_path


def test_mask_or_name_selects_series(two_series):
    rtstruct = save_dataset(
        create_rtstruct(create_noise_image(), {"GTV": [create_box_outline(1, 1, 5, 5, 2)]}, series_uid="2.25.7"),
        two_series / "RS",
    )
    assert_images_equal(read_series(two_series, mask_path=rtstruct).image, create_noise_image() + 7)
    assert_images_equal(read_series(two_series, series="arterial").image, create_noise_image())
    assert_images_equal(read_series(two_series, series="3").image, create_noise_image() + 7)


def test_ambiguous_series_are_listed(two_series):
    unrelated_rtstruct = save_dataset(
        create_rtstruct(create_noise_image(), {}, series_uid="2.25.99"), two_series / "RS"
    )
    for rtstruct in (None, unrelated_rtstruct):
        with raises_error("ambiguous_series", series_count=2) as raised:
            read_series(two_series, mask_path=rtstruct)
        arterial, venous = raised.value.parameters["choices"]
        assert "2 'Arterial'" in arterial and "3 'Venous'" in venous


def test_rounded_positions_are_accepted(tmp_path):
    slices = create_ct_slices(create_noise_image(shape=(41, 4, 4)))
    for z, dataset in enumerate(slices):
        dataset.ImagePositionPatient[2] = round(z * 0.625, 1)
    assert read_series(write_series(slices, tmp_path)).image.GetSpacing()[2] == pytest.approx(0.625)


@pytest.mark.parametrize("fraction", [0.01, 0.03, 0.5, 0.999])
def test_truncated_slice_raises(tmp_path, fraction):
    slices = create_ct_slices(create_noise_image(shape=(4, 100, 100)))
    write_series(slices[:-1], tmp_path)
    last = save_dataset(slices[-1], tmp_path / "last")
    last.write_bytes(last.read_bytes()[: int(last.stat().st_size * fraction)])
    with raises_error("invalid_dicom_file", path=last):
        read_series(tmp_path)


def test_truncated_file_of_other_series_is_ignored(tmp_path):
    write_series(create_ct_slices(create_noise_image()), tmp_path)
    other = save_dataset(
        create_ct_slices(create_noise_image(shape=(1, 99, 99)), SeriesInstanceUID="2.25.7")[0], tmp_path / "other"
    )
    other.write_bytes(other.read_bytes()[:9000])
    assert_images_equal(read_series(tmp_path).image, create_noise_image())


@pytest.mark.parametrize(
    ("elements", "spacing", "codes"),
    [({}, 1, ["no_slice_thickness"]), ({"SpacingBetweenSlices": -3}, 3, []), ({"SliceThickness": 2}, 2, [])],
)
def test_single_slice_thickness(tmp_path, elements, spacing, codes):
    series = read_series(
        write_series(create_ct_slices(create_noise_image(), **{"SliceThickness": None} | elements)[:1], tmp_path)
    )
    assert (series.image.GetSpacing()[2], get_codes(series.notices)) == (spacing, codes)


@pytest.mark.parametrize(
    ("rescale", "slope", "intercept", "codes"),
    [((None, None), 0.5, 3, []), ((0.5, 3), 0.5, 3, []), ((2, 0), 2, 0, ["value_mapping_ignored"])],
)
def test_real_world_value_mapping(tmp_path, rescale, slope, intercept, codes):
    mappings = [create_dataset(RealWorldValueSlope=0.5, RealWorldValueIntercept=3.0)]
    elements = {"RescaleSlope": rescale[0], "RescaleIntercept": rescale[1], "RealWorldValueMappingSequence": mappings}
    series = read_series(write_series(create_ct_slices(create_noise_image(), Modality="MR", **elements), tmp_path))
    expected = (sitk.GetArrayFromImage(create_noise_image()) + 2048) * slope + intercept
    np.testing.assert_array_equal(sitk.GetArrayFromImage(series.image), expected)
    assert get_codes(series.notices) == codes


@pytest.mark.parametrize(
    ("elements", "codes"),
    [
        ({"RescaleType": "HU"}, []),
        ({"RescaleType": "US"}, []),
        ({"RescaleType": "US", "RescaleIntercept": 0}, ["not_hounsfield"]),
        ({"RescaleType": "MGML"}, ["not_hounsfield"]),
        ({"RescaleSlope": None, "RescaleIntercept": None}, ["not_hounsfield"]),
        ({"BitsStored": 8, "HighBit": 7}, ["not_hounsfield"]),
        ({"LossyImageCompression": "01"}, ["lossy_compression"]),
    ],
)
def test_intensity_notices_reach_case(tmp_path, elements, codes):
    write_series(create_ct_slices(create_noise_image(), **elements), tmp_path)
    assert get_codes(read_series(tmp_path).notices) == codes
    assert set(get_codes(read_roi(tmp_path, create_noise_image() > 0).notices)) >= set(codes)


def test_directory_without_slices_raises(tmp_path):
    with raises_error("no_dicom_images", path=tmp_path):
        read_series(tmp_path)


@pytest.mark.parametrize(
    ("archive", "directory_name"),
    [("dicom_ct_rtstruct/ct_rtstruct.zip", "image"), ("brain_t1c_dicom_seg/t1c_dicom.zip", "T1c")],
)
def test_real_series_match_gdcm(data, tmp_path, archive, directory_name):
    zipfile.ZipFile(data / archive).extractall(tmp_path)
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / directory_name)))
    assert_images_equal(read_series(tmp_path).image, expected)
