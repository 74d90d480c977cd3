"""Every input path assigns all cases of a patient to one fold, so synthetic noise scores at chance level."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import radscore
from radscore.cohort.cohort import read_cohort
from radscore.cohort.patient_groups import resolve_patient_groups
from radscore.cohort.privacy import is_personal_column
from radscore.training.recipe import Recipe
from support.cli import invoke
from support.errors import raises_error

PATIENT_COUNT, LESION_COUNT = 120, 3
PATIENTS = np.repeat(np.arange(PATIENT_COUNT), LESION_COUNT)
MEMORIZER = Recipe(
    steps=[{"step": "scale"}], model={"kind": "svm", "gamma": 4}, validation={"folds": 3, "inner_folds": 2}
)
MAX_CHANCE_AUC = 0.7  # 3.8 standard errors above 0.5 for 120 patients; a leak gives over 0.9
PROTOCOL = {"setting": {"binWidth": 25}, "featureClass": {"firstorder": []}}


def create_noise(jitter=0.2):
    """Return three similar lesions for each patient, with features that are unrelated to the outcome."""
    random = np.random.default_rng(0)
    values = random.normal(size=(PATIENT_COUNT, 12))[PATIENTS] + jitter * random.normal(size=(len(PATIENTS), 12))
    return pd.DataFrame(values).add_prefix("original_glcm_F").assign(case_id=range(len(PATIENTS)), y=PATIENTS % 2)


def check_chance(table, **options):
    run = radscore.train(table, "y", recipe=MEMORIZER, jobs=1, **options).run
    assert run.cohort.describe_groups().parameters["patient_count"] == PATIENT_COUNT
    assert len(set(zip(PATIENTS, run.folds[0], strict=True))) == PATIENT_COUNT
    assert run.models["radiomics"].cross_validated.value < MAX_CHANCE_AUC


def test_ungrouped_noise_leaks():
    """Control for the tests below: without patient groups, data leaks between folds."""
    assert radscore.train(create_noise(), "y", recipe=MEMORIZER, jobs=1).results["cross_validation"]["auc"] > 0.9


@pytest.mark.parametrize(
    "name", ["patient_id", "patient", "subject_id", "PID", "Patient.ID", "pt_id", "MRN", "患者编号"]
)
def test_patient_column_names(name):
    check_chance(create_noise().assign(**{name: PATIENTS}))


def test_patient_ids_ignore_case_and_spaces():
    check_chance(
        create_noise().assign(
            patient_id=[("P{}", "p{}", " P{} ")[row % 3].format(row // 3) for row in range(len(PATIENTS))]
        )
    )


def test_duplicate_rows_are_one_patient():
    check_chance(create_noise(jitter=0))


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_merged_patient_cells(tmp_path, suffix):
    frame = create_noise().assign(patient_id=[f"P{row // 3}" if row % 3 == 0 else None for row in range(len(PATIENTS))])
    frame.to_csv(tmp_path / "table.csv", index=False)
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    workbook, column = openpyxl.load_workbook(tmp_path / "table.xlsx"), frame.shape[1]
    for row in range(2, len(frame) + 2, 3):
        workbook.active.merge_cells(start_row=row, end_row=row + 2, start_column=column, end_column=column)
    workbook.save(tmp_path / "table.xlsx")
    check_chance(tmp_path / f"table.{suffix}")


@pytest.mark.parametrize(("name", "template"), [("donor", "D-{:03}"), ("animalNo", "{}"), ("study_code", "{}x")])
def test_unknown_id_column_requires_explicit_option(name, template):
    frame = create_noise().assign(**{name: [template.format(patient) for patient in PATIENTS]})
    with raises_error("patient_column_ambiguous", column=name):
        radscore.train(frame, "y", recipe=MEMORIZER)
    check_chance(frame, patient=name)


def test_categories_and_dates_are_not_ids():
    stages = [f"T{row % 4}N{row % 3}M0" for row in range(len(PATIENTS))]
    frame = create_noise().assign(
        patient_id=PATIENTS, tnm=stages, site_id=np.arange(len(PATIENTS)) % 4, age=np.arange(len(PATIENTS)) % 40
    )
    check_chance(frame.assign(date=[f"2020-01-{row % 28 + 1:02}" for row in range(len(PATIENTS))]))


@pytest.fixture(scope="module")
def image_table(tmp_path_factory):
    """Three masks on each patient's noise image, which is saved under three names."""
    directory, random, rows = tmp_path_factory.mktemp("noise"), np.random.default_rng(1), []

    def write_image(array, name):
        image = sitk.GetImageFromArray(array)
        image.SetSpacing((0.8, 0.8, 2))
        sitk.WriteImage(image, directory / name)
        return name

    masks = [
        write_image(np.roll(np.pad(np.ones((9, 10, 10), np.uint8), 2), shift, 2), f"mask{shift}.nrrd")
        for shift in range(3)
    ]
    for patient in range(PATIENT_COUNT):
        voxels = random.normal(random.uniform(0, 200), random.uniform(20, 90), (13, 14, 14)).astype(np.int16)
        for lesion, mask in enumerate(masks):
            image = write_image(voxels, f"{patient}-{lesion}.{('nrrd', 'mha', 'nii.gz')[lesion]}")
            rows.append({"case_id": f"c{len(rows):03}", "image": image, "mask": mask, "y": patient % 2})
    pd.DataFrame(rows).to_csv(directory / "cohort.csv", index=False)
    return directory / "cohort.csv"


def test_duplicate_images_are_one_patient(image_table):
    check_chance(image_table, protocol=PROTOCOL)


def test_extraction_preserves_groups(image_table, tmp_path):
    batch = radscore.extract_cohort(image_table, PROTOCOL, tmp_path / "features.csv", jobs=1)
    check_chance(batch.path)
    check_chance(batch.to_frame())


def test_cohort_directory_preserves_groups(image_table, tmp_path):
    assert invoke("cohort", "--table", image_table, "--out", tmp_path / "study", "--jobs", 1).exit_code == 0
    check_chance(tmp_path / "study/cohort.csv", protocol=PROTOCOL)


@pytest.mark.parametrize("duplicate", ["id", "row"])
def test_patient_in_two_sets_is_rejected(duplicate):
    frame = create_noise()[::3].reset_index(drop=True).assign(patient_id=[f"P{row}" for row in range(PATIENT_COUNT)])
    frame["set"] = ["train"] * 40 + ["test"] * (PATIENT_COUNT - 40)
    if duplicate == "id":
        frame.loc[59, "patient_id"] = "p1"
    else:
        frame.iloc[59, :12] = frame.iloc[1, :12]
    with raises_error("patient_in_several_sets", patients=["P1"]):
        radscore.train(frame, "y", recipe=MEMORIZER)


def test_coarse_rows_are_not_duplicates():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (60, 3)), columns=list("abc")).assign(y=[0, 1] * 30)
    cohort = radscore.train(frame, "y", features="a,b,c", recipe=MEMORIZER, jobs=1).run.cohort
    assert len(set(cohort.groups)) == 60


def test_blank_patient_id_forms_separate_group():
    frame = pd.DataFrame({"case_id": list("abcd"), "patient_id": ["P", "P", None, None]})
    assert read_cohort(frame).patients == ["P", "P", "c", "d"]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=15))
def test_groups_are_connected_components(keys):
    keys = np.array(keys)
    adjacency = ((keys[:, None] == keys) & (keys > 0)).any(axis=2)
    expected = connected_components(adjacency)[1]
    groups = resolve_patient_groups(len(keys), keys.T.tolist())
    np.testing.assert_array_equal(groups[:, None] == groups, expected[:, None] == expected)


def test_personal_column_names():
    personal = (
        "Name|Pt Name|Patient full name|Patient's name|Patient initials|患者姓名|MRN|Phone|DOB|Date of "
        "birth|E-mail|Hospital No|BirthDate"
    )
    other = "age|sex|patient_id|drug_name|birth_weight|gene|site|hospital|scanner name"
    assert all(map(is_personal_column, personal.split("|")))
    assert not any(map(is_personal_column, other.split("|")))
