"""`radscore immune` on synthetic mixtures, and on four melanomas with flow cytometry."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.deconvolution import compare_with_flow_cytometry, evaluate_known_mixtures
from radscore.immune_analysis.analysis import immune
from radscore.immune_analysis.deconvolution import deconvolve_samples, normalize_quantiles
from support.cli import invoke
from support.errors import raises_error
from support.evidence import write_columns, write_rna_cohort


@pytest.fixture
def cohort(tmp_path):
    return write_rna_cohort(tmp_path)


def read_fractions(output_directory):
    return pd.read_csv(output_directory / "tables/samples.csv").iloc[:, 3:8].to_numpy()


def test_simulated_effects_are_recovered(cohort, tmp_path):
    files, expected_fractions = cohort
    inputs = [files["expression"], "--scores", files["scores"], "--cell-types", files["cell_types"]]
    options = ["--msi", "msi", "--annotate", "stage,age", "--permutations", 30, "--jobs", 1]
    result = invoke("immune", *inputs, *options, "--out", tmp_path / "out")
    assert result.exit_code == 0, result.output
    results = json.loads((tmp_path / "out/results.json").read_text("utf-8"))
    assert (results["low"], results["high"]) == (15, 15)
    assert np.abs(read_fractions(tmp_path / "out") - expected_fractions).max() < 0.03
    genes = results["tables"]["genes"]
    assert [row["gene"] for row in genes if row["adjusted_p"] < 0.05] == ["TNFRSF18"]
    top_gene = min(genes, key=lambda row: row["p"])
    assert top_gene["adjusted_p"] == pytest.approx(36 * top_gene["p"])
    msi_count = (pd.read_csv(files["scores"]).msi == "MSI-H").sum()
    assert [row["with_msi"] for row in results["tables"]["msi"]] == [msi_count, 0]
    assert (pd.read_csv(tmp_path / "out/tables/samples.csv").p == 1 / 31).any()
    assert "figures/heat_map.svg" in results["files"]


def test_reordered_log2_table_produces_same_fractions(cohort, tmp_path):
    files, _ = cohort
    table = pd.read_csv(files["expression"], index_col=0)
    table.loc["SILENT"] = 0
    matrix = pd.read_csv(files["cell_types"], index_col=0)
    expected = deconvolve_samples(matrix.to_numpy(), table.loc[matrix.index].to_numpy()).fractions
    table = np.log2(pd.concat([table, table.head(3) / 10]) + 1).iloc[::-1, :0:-1]
    table.rename(index=str.lower, columns=lambda name: name.replace("-", ".")).to_csv(files["expression"], sep="\t")
    clinical = write_columns(tmp_path / "clinical.csv", {"case_id": ["P-02", "P-01", "P-99"], "mantis": [0.7, 0.2, 1]})
    genes = write_columns(tmp_path / "genes.csv", {"gene": ["C10orf54", "NOSUCH"]})
    options = {"clinical": clinical, "msi": "mantis", "msi_positive": ">=0.4", "genes": genes}
    results = immune(**files, out=tmp_path / "out", permutations=0, jobs=1, **options)
    np.testing.assert_allclose(read_fractions(tmp_path / "out"), expected[1:], atol=1e-3)
    assert results["unmatched"] == ["P-00"] and any("log2(x + 1)" in limit for limit in results["limits"])
    assert sum(row["cases"] for row in results["tables"]["msi"]) == 2
    assert [row["gene"] for row in results["tables"]["genes"]] == ["VSIR"] and "absent_genes" in results["not_computed"]


def test_constant_radscore_produces_no_p_values(cohort, tmp_path):
    files, _ = cohort
    pd.read_csv(files["scores"]).assign(radscore=1).to_csv(files["scores"], index=False)
    tables = immune(**files, out=tmp_path / "out", msi="msi", permutations=0, jobs=1)["tables"]
    rows = [*tables["genes"], *tables["cell_fractions"], tables["msi"][0]]
    assert all(row["p"] is None and row["not_computed"] for row in rows)


@pytest.mark.parametrize(
    ("transform", "code", "parameters"),
    [
        (lambda table: table.assign(**{"P-03": None}), "no_complete_gene", {"column": "P-03"}),
        (lambda table: table.T, "too_few_samples", {"count": 0}),
        (lambda table: table.rename(index="ENSG{}".format), "too_few_shared_genes", {"shared_count": 0}),
        (lambda table: table.apply(lambda gene: (gene - gene.mean()) / gene.std(), axis=1), "expression_negative", {}),
    ],
)
def test_invalid_expression_raises(cohort, tmp_path, transform, code, parameters):
    files, _ = cohort
    transform(pd.read_csv(files["expression"], index_col=0)).to_csv(files["expression"])
    with raises_error(code, **parameters):
        immune(**files, out=tmp_path / "out", jobs=1)


def test_unfittable_sample_has_nan_fractions():
    matrix = np.random.default_rng(0).gamma(1, 10, (40, 3))
    fit = deconvolve_samples(matrix, np.c_[np.zeros(40), 100 - matrix.sum(axis=1), matrix[:, 1]])
    assert np.isnan(fit.fractions[:2]).all() and fit.fractions[2] == pytest.approx([0, 1, 0], abs=1e-3)


def test_quantile_normalization():
    assert normalize_quantiles(np.array([[1, 30], [2, 10], [6, 20]])).tolist() == [[5.5, 18], [11, 5.5], [18, 11]]


def test_mixtures_of_real_profiles_are_recovered(data):
    assert evaluate_known_mixtures(data, noise=0, sample_count=5)[1] < 0.005


def test_fractions_correlate_with_flow_cytometry(data):
    assert compare_with_flow_cytometry(data)[0][2] > 0.6
