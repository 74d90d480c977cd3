"""Writing tables, and reading DataFrames. All tables are synthetic."""

import csv
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radscore.tables import read_table, write_frame, write_table
from support.errors import raises_error

FILE_NAMES = ["t.csv", "t.tsv", "t.csv.gz", "t.xlsx"]


@pytest.fixture
def frame():
    columns = {
        "image": [Path("scans/a.nii"), None, Path("scans/c.nii")],
        "site": pd.Categorical(["=Oslo", None, "Bern"]),
        "age": pd.array([61, None, 58], "Int64"),
        "msi": [True, False, True],
        "x": [0.1 + 0.2, np.nan, -np.inf],
        "y": [1.234, 7, 1e-300],
    }
    return pd.DataFrame(columns, pd.Index(["007", "008", "009"], name="case_id"))


def assert_matches_frame(table, directory):
    assert table.columns == ["case_id", "image", "site", "age", "msi", "x", "y"]
    assert (table.get_ids(), table.row_numbers) == (["007", "008", "009"], [2, 3, 4])
    assert table.get_paths("image") == [directory / "scans/a.nii", None, directory / "scans/c.nii"]
    expected_text = [["=Oslo", "", "Bern"], ["61", "", "58"], ["True", "False", "True"]]
    assert [table.get_text(name) for name in ("site", "age", "msi")] == expected_text
    expected_values = [[61, 0.1 + 0.2, 1.234], [np.nan, np.nan, 7], [58, -np.inf, 1e-300]]
    np.testing.assert_array_equal(table.get_matrix(["age", "x", "y"]), expected_values)


def test_frame_is_copied(frame):
    table = read_table(frame)
    frame.iloc[0] = frame.iloc[2]
    assert_matches_frame(pickle.loads(pickle.dumps(table)), Path())


@pytest.mark.parametrize("name", FILE_NAMES)
def test_frame_round_trip(tmp_path, frame, name):
    write_frame(tmp_path / name, frame)
    assert_matches_frame(read_table(tmp_path / name), tmp_path)


def test_frame_index_becomes_column():
    frame = pd.DataFrame({"x": [1, 2]})
    assert read_table(frame).columns == ["x"]
    assert read_table(frame.set_axis(["a", "b"])).get_ids() == ["a", "b"]
    assert read_table(frame.assign(id=["a", "b"]).set_index("id", drop=False)).columns == ["x", "id"]
    assert read_table(frame.assign(id=["a", "b"], site="Oslo").set_index(["id", "site"])).columns == ["id", "site", "x"]


def test_empty_frame_is_rejected(frame):
    with raises_error("empty_table"):
        read_table(frame.iloc[:0])


def test_large_float_table_is_exact(tmp_path):
    values = np.random.default_rng(0).integers(0, 2**64, (700, 300), np.uint64).view(float)
    values[np.isnan(values)] = np.nan
    write_frame(tmp_path / "t.csv", pd.DataFrame(values).add_prefix("x"))
    table = read_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(table.get_matrix(table.columns), values)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_formulas_are_escaped(tmp_path, name):
    ids = ["=1+1", "@SUM(A1)", "-a", "'=b", "007", "a;b,c"]
    write_table(tmp_path / name, ["case_id", "=x"], [{"case_id": text, "=x": np.float64(-0.5)} for text in ids])
    table = read_table(tmp_path / name)
    assert (table.get_ids(), table.get_numbers("=x").tolist()) == (ids, [-0.5] * 6)
    if name == "t.csv":
        rows = list(csv.reader((tmp_path / name).read_text("utf-8").splitlines()))
        assert rows[:2] == [["case_id", "'=x"], ["'=1+1", "-0.5"]]


@given(st.lists(st.tuples(st.text("aé病 ,;\t\n\"'=-+", max_size=6).map(str.strip), st.floats()), min_size=1))
def test_any_rows_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(path, ["case_id", "note", "x"], [(number, *row) for number, row in enumerate(rows)])
    table = read_table(path)
    assert table.get_text("note") == [note for note, _ in rows]
    np.testing.assert_array_equal(table.get_numbers("x"), [value for _, value in rows])
