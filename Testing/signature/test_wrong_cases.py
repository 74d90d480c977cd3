"""Detection of invalid inputs that would otherwise produce a plausible score."""

import numpy as np
import pytest
import SimpleITK as sitk

import radscore
from radscore.features.names import match_columns
from radscore.features.protocol import load_protocol
from radscore.features.roi_cropping import crop_for_protocol
from radscore.imaging.loading import load_case
from radscore.signature import case_scoring as score
from radscore.signature.formula import create_formula_signature
from radscore.signature.schema import Signature, load_signature
from radscore.signature.scoring import score_features
from radscore.tables import parse_table, read_table
from support.errors import get_codes, raises_error
from support.scans import create_image_like, get_small_case, get_voxels, read_reference_case


def test_mask_without_geometry_is_rejected():
    image, mask = (sitk.GetImageFromArray(get_voxels(part)) for part in get_small_case())
    image.SetSpacing((1.2, 1.2, 2))
    with raises_error("mask_without_geometry"):
        load_case(image, mask).get_masked_image()
    mask.CopyInformation(image)
    assert (
        load_case(sitk.Flip(image, [True, False, True]), mask).get_masked_image().roi.array.sum()
        == get_voxels(mask).sum()
    )


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_sparse_slices_are_rejected(axis):
    image, mask = get_small_case()
    sparse = np.moveaxis(get_voxels(mask), axis, 0)
    sparse[np.arange(len(sparse)) % 3 > 0] = 0
    with raises_error("roi_not_volumetric"):
        radscore.score(image, create_image_like(mask, np.moveaxis(sparse, 0, axis)), "nsclc-survival")


def test_isolated_voxel_emits_notice():
    image, mask = get_small_case()
    stray = get_voxels(mask)
    stray[2, 30, 60] = 1
    notices = [radscore.score(image, m, "nsclc-survival").notices for m in (mask, create_image_like(mask, stray))]
    assert "disconnected_roi" not in get_codes(notices[0])
    assert notices[1][-1].parameters == {"part_count": 2}
    signature = load_signature("nsclc-survival")
    cropped = crop_for_protocol(load_case(image, create_image_like(mask, stray)).get_masked_image(), signature.protocol)
    assert score.score_case(score.validate_case_for_signature(cropped, signature), signature).notices == notices[1]


def test_parameter_file_label_selects_no_wrong_segment():
    image, mask = get_small_case()
    with raises_error("label_not_found"):
        load_case(image, mask, default_label=2).get_masked_image()
    assert load_case(image, mask * 255, default_label=1).get_masked_image().roi.array.sum() == get_voxels(mask).sum()

    labels = get_voxels(mask) * 2
    labels[:2, :5, :5] = 1
    segmentation = create_image_like(mask, labels)
    for number, name in enumerate(["Liver", "Tumour"]):
        for key, value in {"ID": name, "Layer": "0", "LabelValue": str(number + 1)}.items():
            segmentation.SetMetaData(f"Segment{number}_{key}", value)
    with raises_error("segment_required"):
        load_case(image, segmentation, default_label=1).get_masked_image()
    assert load_case(image, segmentation, default_label=2).get_masked_image().roi.array.sum() == get_voxels(mask).sum()


def test_resampled_mri_is_rejected(data):
    image, mask = read_reference_case(data, "brain1")
    shift = sitk.TranslationTransform(3, (0.3, 0.3, 2))
    registered = sitk.Resample(sitk.Cast(image, sitk.sitkFloat32), shift, sitk.sitkBSpline)
    assert np.mean(get_voxels(registered) < -20) > 0.001
    with raises_error("not_hounsfield"):
        radscore.score(registered, mask, "nsclc-survival")


def test_bitmap_without_spacing_is_rejected():
    image, mask = (sitk.GetImageFromArray(get_voxels(part)[10]) for part in get_small_case())
    with raises_error("no_voxel_size"):
        radscore.score(image, mask, "lung-nodule-slice")


def test_archive_is_rejected(tmp_path):
    (tmp_path / "study.ZIP").write_bytes(b"PK")
    with raises_error("image_is_archive"):
        load_case(tmp_path / "study.ZIP", get_small_case()[1]).get_masked_image()


def test_similar_feature_names_remain_distinct():
    one, ten = (f"log-sigma-{sigma}-0-mm-3D_glcm_Id" for sigma in (1, 10))
    assert match_columns([one, ten], ["log_sigma_1_0_mm_3D_glcm_Id"]) == {one: "log_sigma_1_0_mm_3D_glcm_Id"}
    assert not match_columns(["original_glcm_Id (arterial)", "original_glcm_Id"], ["original_glcm_Id (venous)"])
    lifex = {"SHAPE_Volume_mL": "SHAPE_Volume (mL)", "GLCM_Energy": "GLCM_Energy[=AngularSecondMoment]"}
    assert match_columns(lifex, ["SHAPE_Volume (# vx)", *lifex.values()]) == lifex


def test_formula_heading_synonyms():
    terms = parse_table("Feature,Beta,Center,Scale,Transformation\noriginal_glcm_Id,3,1,0.5,log10\n", "terms")
    signature = create_formula_signature(terms, load_protocol("ct"), name="paper")
    assert signature.radscores([[1000]]) == pytest.approx([3 * (3 - 1) / 0.5])


def test_batch_zero_is_valid():
    combat = {"kind": "combat", "column": "site", "batches": {"0": {"centre": [1], "scale": [2]}}}
    model = {"kind": "linear", "coefficients": [1], "intercept": 0}
    signature = Signature(name="sites", features=[{"name": "a"}], transforms=[combat], model=model)
    assert score_features(signature, {"a": 7}, {"site": 0}).radscore == 3


def test_scoring_reports_progress():
    case, steps = load_case(*get_small_case()).get_masked_image(), []
    score.score_case(case, load_signature("nsclc-survival"), progress=lambda stage, done, total: steps.append(done))
    assert steps == [0, 1, 2, 3, 4]


def test_feature_table_withholds_like_images(tmp_path):
    image, mask = get_small_case()
    with_air = get_voxels(image)
    with_air.flat[np.flatnonzero(get_voxels(mask))[::60]] = -510
    for name, scan in {
        "good": image,
        "air": create_image_like(image, with_air),
        "mri": image + 1100,
        "mask": mask,
    }.items():
        sitk.WriteImage(scan, tmp_path / f"{name}.nrrd")
    rows = "".join(f"{name},{name}.nrrd,mask.nrrd\n" for name in ("good", "air", "mri"))
    (tmp_path / "cohort.csv").write_text(f"case_id,image,mask\n{rows}")
    published = load_signature("nsclc-pdl1-50")
    signature = published.model_copy(
        update={"features": [f.model_copy(update={"range": None}) for f in published.features]}
    )
    options = {"jobs": 1, "engine": "pyradiomics"}
    radscore.extract_cohort(tmp_path / "cohort.csv", "nsclc-pdl1", tmp_path / "features.csv", **options)
    for table in ("cohort.csv", "features.csv"):
        radscore.score_cohort(tmp_path / table, signature, tmp_path / "scores.csv", force=True, **options)
        assert [bool(group) for group in read_table(tmp_path / "scores.csv").get_text("group")] == [True, False, False]
