"""The self-check, and the check of a signature's reference case."""

import pytest

import radscore
from radscore.features.kernels import glcm
from radscore.features.versions import get_library_versions
from radscore.signature import reference
from radscore.worker.self_check import run_self_check
from support.errors import raises_error


@pytest.mark.parametrize(
    ("stored", "installed", "is_checked"),
    [("v3.1.4", None, False), (None, "v3.1.4", False), ("v3.0.1", None, True), (None, "v3.0.1", True)],
)
def test_missing_pyradiomics_defaults_to_reference_version(monkeypatch, stored, installed, is_checked):
    """The stored reference values are incorrect, so the signature is rejected if and only if they are checked."""

    def get_versions(version):
        return {name: value for name, value in (get_library_versions() | {"pyradiomics": version}).items() if value}

    signature = radscore.load_signature("nsclc-survival")
    changes = {"versions": get_versions(stored), "reference_case": dict.fromkeys(signature.feature_names, -1.0)}
    signature = signature.model_copy(update={"provenance": signature.provenance.model_copy(update=changes)})
    monkeypatch.setattr(reference, "get_library_versions", lambda: get_versions(installed))
    if is_checked:
        with raises_error("reference_case_mismatch", names=signature.feature_names):
            reference.check_reference(signature)
    else:
        reference.check_reference(signature)


@pytest.mark.parametrize("has_pyradiomics", [True, False])
def test_self_check_detects_wrong_kernel(monkeypatch, has_pyradiomics):
    monkeypatch.setattr("radscore.worker.self_check.has_pyradiomics", lambda: has_pyradiomics)
    run_self_check()
    monkeypatch.setitem(glcm.FEATURES, "Contrast", "DifferenceAverage")
    with raises_error("self_check_mismatch", engine="kernels", name="original_glcm_Contrast"):
        run_self_check()
