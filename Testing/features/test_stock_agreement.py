"""Extraction from a cropped image equals PyRadiomics on the full image."""

import csv

import numpy as np
import pytest
import scipy.special
import SimpleITK as sitk

import radscore
from radscore.features.protocol import Protocol
from radscore.imaging.synthetic import synthetic_case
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

CASES = ["lung1", "lung2", "brain1", "brain2", "breast1"]
FILTERED = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0]}}
FAST_CLASSES = {"firstorder": [], "glcm": ["Contrast"], "glszm": ["ZoneEntropy"]}


def extract_values(image, mask, parameters, engine="pyradiomics"):
    return radscore.extract(image, mask, Protocol(**parameters), engine=engine).features


def assert_equals_stock(image, mask, parameters):
    expected = extract_stock_features(image, mask, parameters)
    for engine in ("pyradiomics", "kernels"):
        actual = extract_values(image, mask, parameters, engine)
        assert list(actual) == list(expected)
        assert actual == approximate_features(expected)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("resampled", [False, True])
def test_reference_cases_match_pyradiomics(data, name, resampled):
    image, mask = (sitk.DICOMOrient(part, "LPS") for part in read_reference_case(data, name))
    setting = {"resampledPixelSpacing": [1, 1, 1]} if resampled else {}
    assert_equals_stock(image, mask, {"setting": setting, "imageType": FILTERED})


@pytest.mark.parametrize(
    "setting",
    [
        {"normalize": True, "normalizeScale": 100, "removeOutliers": 1, "binWidth": 1},
        {"normalize": True, "normalizeScale": 100, "binWidth": 2, "resampledPixelSpacing": [2, 2, 2]},
        {"resampledPixelSpacing": [1.5, 1.5, 0], "interpolator": "sitkLinear", "padDistance": 9},
        {"resampledPixelSpacing": [0.875, 0.875, 2]},
        {"resampledPixelSpacing": [1, 1, 1], "interpolator": None},
        {"preCrop": True, "binCount": 16},
        {"force2D": True, "force2Ddimension": 1, "distances": [1, 2]},
        {"resegmentRange": [0, 70]},
        {"resegmentRange": [-1, 1], "resegmentMode": "sigma", "resegmentShape": True},
        {"resegmentRange": [0.3], "resegmentMode": "relative", "voxelArrayShift": 1000, "weightingNorm": "euclidean"},
    ],
    ids=lambda setting: "-".join(setting),
)
def test_settings_match_pyradiomics(setting):
    assert_equals_stock(
        *get_small_case(), {"setting": setting, "imageType": FILTERED, "featureClass": {"shape": [], **FAST_CLASSES}}
    )


def test_other_filters_match_pyradiomics():
    filters = {name: {} for name in ("Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")}
    filters["Wavelet"] = {"wavelet": "haar", "level": 2, "start_level": 1, "binWidth": 10}
    assert_equals_stock(*get_small_case(), {"imageType": filters, "featureClass": {"firstorder": []}})
    parameters = {"imageType": {"Gradient": {"gradientUseSpacing": False}}, "featureClass": FAST_CLASSES}
    assert_equals_stock(*get_small_case(), parameters)


@pytest.mark.filterwarnings("ignore::UserWarning:skimage")  # raised for floating-point images
@pytest.mark.parametrize("scale", [1, 0.37])
@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"lbp2DMethod": "default", "force2D": True, "force2Ddimension": 1},
        {"lbp2DMethod": "ror", "lbp2DSamples": 7, "lbp2DRadius": 2.5, "force2Ddimension": 2},
        {"lbp2DMethod": "var", "binWidth": 400},
    ],
    ids=lambda setting: setting.get("lbp2DMethod", "uniform"),
)
def test_lbp_2d_matches_pyradiomics(setting, scale):
    pytest.importorskip("skimage")
    image, mask = (part[20:67, 5:60, 7:] for part in get_small_case())  # the ROI touches the edge
    image = create_image_like(image, get_voxels(image).astype(np.int32) * scale)
    assert_equals_stock(image, mask, {"imageType": {"LBP2D": {"binWidth": 1} | setting}, "featureClass": FAST_CLASSES})


@pytest.mark.parametrize("spacing", [(1.0, 1.0, 3.0), (0.7, 0.7, 2.5)])
def test_coincident_grids_match_pyradiomics(spacing):
    image, mask = synthetic_case(size=(220, 110, 90), spacing=spacing, radius_mm=8)
    for part in (image, mask):
        part.SetOrigin((-171.3, -88.1, -640.7))
    assert_equals_stock(image, mask, CT_PARAMETERS | {"featureClass": {"shape": [], **FAST_CLASSES}})


@pytest.mark.parametrize("setting", [{}, CT_PARAMETERS["setting"]])
def test_roi_at_edge_of_odd_image_matches_pyradiomics(setting):
    image, mask = (part[20:67, 5:60, 7:] for part in get_small_case())
    assert_equals_stock(image, mask, {"setting": setting, "imageType": FILTERED, "featureClass": FAST_CLASSES})


def test_gastric_msi_matches_pyradiomics_on_largest_slice(extract):
    image, mask = get_small_case()
    assert extract(image, mask, "gastric-msi").features == approximate_features(
        extract_stock_features(image, keep_largest_slice(mask), CT_PARAMETERS)
    )


def test_gastric_her2_uses_nearest_resampled_plane(extract):
    image, mask = synthetic_case(size=(80, 64, 16), spacing=(0.75, 0.75, 3.0), radius_mm=9)
    slice_mask = keep_largest_slice(mask)
    origin = image.TransformContinuousIndexToPhysicalPoint([(1 - s) / s / 2 for s in image.GetSpacing()])
    grid = (60, 48, 48), sitk.Transform()
    scan = sitk.Resample(image, *grid, sitk.sitkLinear, origin, (1, 1, 1))
    slab = get_voxels(sitk.Resample(slice_mask, *grid, sitk.sitkNearestNeighbor, origin, (1, 1, 1)))
    first, _, last = np.flatnonzero(slab.any((1, 2)))
    slab[[first, last]] = 0
    expected = extract_stock_features(scan, create_image_like(scan, slab), {"imageType": FILTERED})
    actual = extract(image, mask, "gastric-her2").features
    assert {name: actual[name] for name in expected} == approximate_features(expected)


def test_ct_slice_matches_pyradiomics_on_2d_image(extract):
    image, mask = get_small_case()
    index = int(get_voxels(mask).sum((1, 2)).argmax())
    classes = {name: [] for name in ("shape2D", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")}
    parameters = CT_PARAMETERS | {"setting": {"resampledPixelSpacing": [1, 1]}, "featureClass": classes}
    expected = extract_stock_features(image[:, :, index], mask[:, :, index], parameters)
    expected = {name: value * (2 if "TotalEnergy" in name else 1) for name, value in expected.items()}  # 2 mm slices
    protocol = radscore.load_protocol("ct-slice").model_copy(update={"grid": "image"})
    assert extract(image, mask, protocol).features == approximate_features(expected)


def test_settings_that_pyradiomics_skips_are_skipped():
    parameters = {"imageType": {"Original": {}, "LoG": {}}, "featureClass": {"shape": [], "shape2D": [], "glcm": []}}
    assert_equals_stock(*get_small_case(), parameters)
    assert get_codes(radscore.extract(*get_small_case(), parameters).notices) == ["log_skipped", "shape_2d_skipped"]


def test_force_2d_on_2d_image_has_notice():
    image, mask = (part[:, :, 10] for part in get_small_case())
    extraction = radscore.extract(image, mask, {"setting": {"force2D": True}, "featureClass": FAST_CLASSES})
    assert extraction.features == approximate_features(
        extract_stock_features(image, mask, {"featureClass": FAST_CLASSES})
    )
    assert get_codes(extraction.notices) == ["force_2d_differs"]


def test_lbp_3d_matches_pyradiomics(monkeypatch):
    def compute_spherical_harmonic(m, n, azimuth, polar):
        norm = np.sqrt((2 * n + 1) / (4 * np.pi) * scipy.special.poch(n + m + 1, -2 * m))
        return norm * scipy.special.lpmv(m, n, np.cos(polar)) * np.exp(1j * m * azimuth)

    monkeypatch.setattr(scipy.special, "sph_harm", compute_spherical_harmonic, raising=False)  # removed in SciPy 1.17
    parameters = {"imageType": {"LBP3D": {"binWidth": 0.7}}, "featureClass": FAST_CLASSES}
    expected = extract_stock_features(*get_small_case(), parameters)
    assert len(expected) == 60
    assert extract_values(*get_small_case(), parameters) == approximate_features(expected)


def test_feature_subset_equals_full_extraction():
    all_features = radscore.extract(*get_small_case(), "colorectal-msi").features
    names = ["wavelet-HLH_glcm_Idm", "log-sigma-1-5-mm-3D_firstorder_Mean", "shotnoise_ngtdm_Busyness"]
    assert radscore.extract(*get_small_case(), "colorectal-msi", features=names).features == {
        n: all_features[n] for n in names
    }


IBSI_TAGS = {
    "shape": "morph_ volume:MeshVolume vol_approx:VoxelVolume area_mesh:SurfaceArea av:SurfaceVolumeRatio "
    "comp_1:Compactness1 comp_2:Compactness2 sph_dispr:SphericalDisproportion sphericity:Sphericity "
    "diam:Maximum3DDiameter pca_maj_axis:MajorAxisLength pca_min_axis:MinorAxisLength pca_least_axis:LeastAxisLength "
    "pca_elongation:Elongation pca_flatness:Flatness",
    "firstorder": "stat_ mean:Mean var:Variance skew:Skewness kurt:Kurtosis median:Median min:Minimum p10:10Percentile "
    "p90:90Percentile max:Maximum iqr:InterquartileRange range:Range mad:MeanAbsoluteDeviation "
    "rmad:RobustMeanAbsoluteDeviation energy:Energy rms:RootMeanSquared",
    "firstorder ": "ih_ entropy:Entropy uniformity:Uniformity",
    "glcm": "cm_{}_3D_avg joint_max:MaximumProbability joint_avg:JointAverage joint_var:SumSquares "
    "joint_entr:JointEntropy diff_avg:DifferenceAverage diff_var:DifferenceVariance diff_entr:DifferenceEntropy "
    "sum_avg:SumAverage sum_entr:SumEntropy energy:JointEnergy contrast:Contrast inv_diff:Id inv_diff_norm:Idn "
    "inv_diff_mom:Idm inv_diff_mom_norm:Idmn inv_var:InverseVariance corr:Correlation auto_corr:Autocorrelation "
    "clust_tend:ClusterTendency clust_shade:ClusterShade clust_prom:ClusterProminence info_corr1:Imc1 info_corr2:Imc2",
    "glrlm": "rlm_{}_3D_avg sre:ShortRunEmphasis lre:LongRunEmphasis lgre:LowGrayLevelRunEmphasis "
    "hgre:HighGrayLevelRunEmphasis srlge:ShortRunLowGrayLevelEmphasis srhge:ShortRunHighGrayLevelEmphasis "
    "lrlge:LongRunLowGrayLevelEmphasis lrhge:LongRunHighGrayLevelEmphasis glnu:GrayLevelNonUniformity "
    "glnu_norm:GrayLevelNonUniformityNormalized rlnu:RunLengthNonUniformity rlnu_norm:RunLengthNonUniformityNormalized "
    "r_perc:RunPercentage gl_var:GrayLevelVariance rl_var:RunVariance rl_entr:RunEntropy",
    "glszm": "szm_{}_3D sze:SmallAreaEmphasis lze:LargeAreaEmphasis lgze:LowGrayLevelZoneEmphasis "
    "hgze:HighGrayLevelZoneEmphasis szlge:SmallAreaLowGrayLevelEmphasis szhge:SmallAreaHighGrayLevelEmphasis "
    "lzlge:LargeAreaLowGrayLevelEmphasis lzhge:LargeAreaHighGrayLevelEmphasis glnu:GrayLevelNonUniformity "
    "glnu_norm:GrayLevelNonUniformityNormalized zsnu:SizeZoneNonUniformity zsnu_norm:SizeZoneNonUniformityNormalized "
    "z_perc:ZonePercentage gl_var:GrayLevelVariance zs_var:ZoneVariance zs_entr:ZoneEntropy",
    "ngtdm": "ngt_{}_3D coarseness:Coarseness contrast:Contrast busyness:Busyness complexity:Complexity "
    "strength:Strength",
    "gldm": "ngl_{}_3D lde:SmallDependenceEmphasis hde:LargeDependenceEmphasis lgce:LowGrayLevelEmphasis "
    "hgce:HighGrayLevelEmphasis ldlge:SmallDependenceLowGrayLevelEmphasis ldhge:SmallDependenceHighGrayLevelEmphasis "
    "hdlge:LargeDependenceLowGrayLevelEmphasis hdhge:LargeDependenceHighGrayLevelEmphasis glnu:GrayLevelNonUniformity "
    "dcnu:DependenceNonUniformity dcnu_norm:DependenceNonUniformityNormalized gl_var:GrayLevelVariance "
    "dc_var:DependenceVariance dc_entr:DependenceEntropy",
}


@pytest.mark.parametrize("engine", ["pyradiomics", "kernels"])
def test_ibsi_digital_phantom(data, engine):
    with (data / "ibsi/ibsi_1_reference_values_digital_phantom.csv").open(encoding="utf-8-sig") as file:
        rows = {row["tag"]: row for row in csv.DictReader(file)}
    reference = {}
    for feature_class, text in IBSI_TAGS.items():
        pattern, *pairs = text.split()
        for tag, feature in (pair.split(":") for pair in pairs):
            reference[f"original_{feature_class.strip()}_{feature}"] = rows[
                pattern.format(tag) if "{}" in pattern else pattern + tag
            ]
    image, mask = (data / f"ibsi/digital_phantom_{part}.nii.gz" for part in ("image", "mask"))
    actual = radscore.extract(
        image, mask, Protocol(setting={"binWidth": 1}), features=list(reference), engine=engine
    ).features
    actual["original_firstorder_Kurtosis"] -= 3  # IBSI's is the excess
    for axis in ("Major", "Minor", "Least"):  # IBSI's covariance divides by one less than the 74 voxels
        actual[f"original_shape_{axis}AxisLength"] *= (74 / 73) ** 0.5

    def is_out_of_tolerance(name):
        expected, tolerance = (float(reference[name][column]) for column in ("reference value", "tolerance"))
        return abs(float(f"{actual[name]:.3g}") - expected) > tolerance + 1e-9

    assert len(actual) == 105
    assert {name: actual[name] for name in actual if is_out_of_tolerance(name)} == {}


def test_lifex_features_match_ibsi(extract, data):
    image, mask = (data / f"ibsi/digital_phantom_{part}.nii.gz" for part in ("image", "mask"))
    actual = extract(image, mask, Protocol(lifex_levels={"low": 1, "width": 1, "count": 6})).features
    expected = {"HISTO_Skewness": 1.0838, "GLZLM_LGZE": 0.2528, "GLZLM_GLNU": 1.4, "NGLDM_Coarseness": 0.0296}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=5e-5)


def test_lifex_levels_start_at_minus_1000():
    array = np.full((4, 4, 4), 45, np.int16)  # level 105
    array[2:] = -5  # level 100
    image = sitk.GetImageFromArray(array)
    for engine in ("pyradiomics", "kernels"):
        actual = radscore.extract(image, image > -100, "nsclc-pdl1", engine=engine).features
        assert actual["GLZLM_LGZE"] == pytest.approx((105**-2 + 100**-2) / 2)
        assert (actual["CONVENTIONAL_HUQ1"], actual["CONVENTIONAL_HUQ3"], actual["SHAPE_Volume_mL"]) == (-5, 45, 0.064)
