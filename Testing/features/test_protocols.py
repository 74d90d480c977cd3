"""A protocol yields every feature that it names, or raises an error that names the cause."""

import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from radiomics.glcm import RadiomicsGLCM

import radscore
from radscore.features.protocol import Protocol
from radscore.imaging.loading import load_case
from support.errors import get_codes, raises_error
from support.scans import create_image_like, get_small_case, get_voxels
from support.stock import approximate_features, extract_stock_features

FEATURE_COUNTS = {
    "gastric-msi": 851,
    "colorectal-msi": 2259,
    "gastric-her2": 1409,
    "nsclc-pdl1": 48,
    "brain-met-pdl1": 1316,
}


@pytest.mark.parametrize(("name", "count"), FEATURE_COUNTS.items())
def test_study_protocol_feature_count(data, name, count):
    protocol = radscore.load_protocol(name)
    case = "brain2" if protocol.modality == "MR" else "lung1"
    features = radscore.extract(
        *(data / f"pyradiomics_reference/{case}_{part}.nrrd" for part in ("image", "label")), name
    ).features
    assert len(features) == count
    assert np.isfinite(list(features.values())).all()
    assert protocol.stated and protocol.inferred


@pytest.mark.parametrize("name", ["gastric-msi", "gastric-her2"])
def test_slice_protocol_excludes_3d_shape_from_training(name):
    protocol = radscore.load_protocol(name)
    excluded = [feature for feature in protocol.list_feature_names() if not protocol.is_trainable(feature)]
    assert len(excluded) == 14
    assert all(feature.startswith("original_shape_") for feature in excluded)


def test_noise_filters_ignore_thread_count():
    names = [f"{image}_firstorder_Variance" for image in ("additivegaussiannoise", "shotnoise", "specklenoise")]
    thread_count_before, runs = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), []
    for thread_count in (1, 3, thread_count_before):
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count)
        runs.append(radscore.extract(*get_small_case(), "colorectal-msi", features=names).features)
    assert runs[0] == runs[1] == runs[2]


def test_parameter_file_matches_pyradiomics(extract, tmp_path):
    path = tmp_path / "Params.yaml"
    path.write_text(
        "setting:\n  binWidth: 10\n  label: 1\n  interpolator: 'sitkBSpline'\n  resampledPixelSpacing:\n  "
        "weightingNorm:\n"
        "imageType:\n  Original: {}\n  LoG: {sigma: [1, 2.0]}\nfeatureClass:\n  glcm:\n  shape: [Compactness2]\n"
        "voxelSetting:\n  initValue: nan\n  voxelBatch: 100\n"
    )
    assert extract(*get_small_case(), path).features == approximate_features(
        extract_stock_features(*get_small_case(), str(path))
    )


def test_parameter_dict_matches_pyradiomics(extract):
    parameters = {"setting": {"binWidth": 10}, "imageType": {"Original": {}}, "featureClass": {"glcm": None}}
    assert extract(*get_small_case(), parameters).features == approximate_features(
        extract_stock_features(*get_small_case(), parameters)
    )
    with raises_error("document_invalid", keys=["setting.binwidth"]):
        radscore.load_protocol({"setting": {"binwidth": 10}})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "wavelet-LLH_glcm_Idm"),
        ({"image": "adc"}, "adc_wavelet-LLH_glcm_Idm"),
        ({"region": "ring5"}, "ring5_wavelet-LLH_glcm_Idm"),
        ({"image": "adc", "region": "ring5"}, "adc_ring5_wavelet-LLH_glcm_Idm"),
    ],
)
def test_feature_key_name(fields, expected):
    [key] = radscore.load_protocol("ct").get_keys(["wavelet-LLH_glcm_Idm"]).values()
    assert str(key._replace(**fields)) == expected


@pytest.mark.parametrize(
    ("text", "code", "named_value"),
    [
        ("setting: {binwidth: 5}", "document_invalid", "binwidth"),
        ("imageType: {Wavelets: {}}", "document_invalid", "Wavelets"),
        ("imageType: {Wavelet: {wavelet: morl}}", "wavelet_unknown", "morl"),
        ("featureClass: {glcm: [Contrst]}", "protocol_feature_unknown", "Contrast"),
        ("version: 2", "document_version_unsupported", "2"),
        ("featureClass: {shape2D: []}", "shape_2d_needs_slice", "shape2D"),
        ("featureClass: {glcm: [Dissimilarity]}", "protocol_feature_retired", "DifferenceAverage"),
        ("featureClass: {gldm: [DependencePercentage]}", "protocol_feature_retired", "DependencePercentage"),
    ],
)
def test_invalid_protocol_is_rejected(extract, tmp_path, text, code, named_value):
    (tmp_path / "protocol.yaml").write_text(text)
    with raises_error(code) as raised:
        extract(*get_small_case(), tmp_path / "protocol.yaml")
    assert named_value in str(raised.value)


def test_log_rejects_small_image(extract):
    image, mask = get_small_case()
    with raises_error("image_too_small_for_log", sigma=3):
        extract(image[:, :, 9:10], mask[:, :, 9:10], Protocol(imageType={"LoG": {"sigma": [3]}}))


def test_unsuitable_bin_width_is_reported(extract):
    image, mask = get_small_case()
    assert get_codes(extract(create_image_like(image, get_voxels(image) / 400), mask, Protocol()).notices) == [
        "few_gray_levels"
    ]
    with raises_error("too_many_gray_levels", output_name="original"):
        extract(create_image_like(image, get_voxels(image) * 1000.0), mask, Protocol(setting={"binWidth": 0.5}))


def test_nan_voxels_are_rejected_only_if_read(extract):
    image, mask = get_small_case()
    inside, outside = get_voxels(image).astype(float), get_voxels(image).astype(float)
    inside[tuple(np.argwhere(get_voxels(mask))[0])] = outside[0, 0, 0] = np.nan
    with raises_error("roi_not_finite", voxel_count=1):
        extract(create_image_like(image, inside), mask, Protocol())
    with raises_error("normalization_not_finite", voxel_count=1):
        extract(create_image_like(image, outside), mask, Protocol(setting={"normalize": True}))
    with raises_error("filter_output_not_finite"):
        extract(create_image_like(image, outside), mask, "gastric-msi")
    assert extract(create_image_like(image, outside), mask, "ct") == extract(image, mask, "ct")
    assert extract(create_image_like(image, outside), mask, Protocol()) == extract(image, mask, Protocol())


def test_cropped_case_produces_same_features(data):
    from radscore.features.extraction import extract_features
    from radscore.features.roi_cropping import crop_for_protocol

    case = load_case(
        *(data / f"pyradiomics_reference/lung1_{part}.nrrd" for part in ("image", "label"))
    ).get_masked_image()
    for protocol in map(radscore.load_protocol, ["ct", "ct-slice", "colorectal-msi", "nsclc-pdl1"]):
        cropped = crop_for_protocol(case, protocol)
        assert cropped.voxels.array.size < case.voxels.array.size / 10
        assert extract_features(cropped, protocol) == extract_features(case, protocol)


def test_scoring_imports_no_training_package():
    code = (
        "import sys, radscore; from radscore.imaging.synthetic import synthetic_case;"
        "radscore.score(*synthetic_case(), 'nsclc-survival');"
        "print(*sorted({'sklearn', 'pandas', 'numba', 'matplotlib', 'radiomics'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["radiomics"]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1 + 1j])
def test_non_finite_feature_is_rejected(monkeypatch, value):
    monkeypatch.setattr(RadiomicsGLCM, "getMCCFeatureValue", lambda _: np.array([value]))
    with raises_error("feature_not_finite", names=["original_glcm_MCC"]):
        radscore.extract(*get_small_case(), Protocol(featureClass={"glcm": ["MCC", "Idm"]}), engine="pyradiomics")
