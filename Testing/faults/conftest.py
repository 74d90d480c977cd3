import numpy as np
import pytest
import SimpleITK as sitk

from radscore.tables import write_table
from support.dicom import write_phantom_study
from support.formulas import TERMS, create_small_signature


@pytest.fixture(scope="session")
def signature():
    return create_small_signature()


@pytest.fixture
def input_directory(tmp_path, signature):
    """A directory of valid synthetic input for every command."""
    for name, image in zip(("ct.nrrd", "mask.nrrd"), write_phantom_study(tmp_path / "study"), strict=True):
        sitk.WriteImage(image, tmp_path / name)
    signature.save(tmp_path / "signature.json")
    (tmp_path / "terms.csv").write_text(TERMS)
    (tmp_path / "plain.yaml").write_text("setting: {binWidth: 25}\nfeatureClass: {firstorder: []}\n")
    write_table(tmp_path / "cohort.csv", ["case_id", "image", "mask"], [(n, "ct.nrrd", "mask.nrrd") for n in range(3)])
    values = np.random.default_rng(0).normal(size=(40, 2))
    rows = [(n, n % 2, 40 + 20 * (mean + n % 2), 2 + contrast) for n, (mean, contrast) in enumerate(values)]
    write_table(tmp_path / "features.csv", ["case_id", "outcome", *signature.feature_names], rows)
    return tmp_path
