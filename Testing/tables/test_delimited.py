"""Reading delimited text. All tables are synthetic, except where a test takes the `data` fixture."""

import gzip
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radscore.core.errors import RadscoreError
from radscore.tables import delimited, parse_table, read_table
from support.errors import get_codes, raises_error

PLAIN = "case_id,site,image,age,contrast\n007,Müller,scans/a.nii,61,1234.5\n008,病院,scans/b.nii,,-0.125\n"
EUROPEAN = PLAIN.replace(",", ";").replace("4.5", "4,5").replace("0.1", "0,1")
VARIANTS = {
    "plain": PLAIN,
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows": PLAIN.replace("\n", "\r\n").replace("/", "\\"),
    "carriage returns": PLAIN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": PLAIN.replace("1234.5", '"1,234.5"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "tabs": PLAIN.replace(",", "\t"),
    "padded cells": PLAIN.replace(",", " , "),
    "header spelling": PLAIN.replace("case_id,site,image", "Case ID,SITE,Image"),
    "title": "Cohort, second export\n\nExported by,PACS\n" + PLAIN,
    "wide title": "Exported by,J Smith,on,2024-01-01,\n" + PLAIN,
    "group names": "Patient,,,Values,\n" + PLAIN,
    "dense group names": "Patient,Center,Files,Values,\n" + PLAIN,
    "merged header": PLAIN.replace("age,contrast", "Values,\n,,,age,contrast"),
    "mostly merged header": PLAIN.replace("site,image,age,contrast", "Values,,,\n,site,image,age,contrast"),
    "empty rows": PLAIN.replace("\n", "\n\n,,,,\n  \n"),
    "empty columns": "".join(f",{line},\n" for line in PLAIN.splitlines()),
    "NA": PLAIN.replace(",,", ",NA,"),
    "dash": PLAIN.replace(",,", ",-,"),
    "row of dashes": PLAIN.replace("\n", "\n,,,-,-\n", 1),
    "typography": PLAIN.replace("-", "−").replace("61", "６１").replace("ü", "u\u0308"),
}


@pytest.fixture(params=["split", "pandas"])
def both_parsers(request, monkeypatch):
    """Parametrize a test with the default parser and the parser for large tables."""
    if request.param == "pandas":
        monkeypatch.setattr(delimited, "MIN_PANDAS_CELL_COUNT", 0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants(tmp_path, variant, both_parsers):
    (tmp_path / "table.CSV").write_bytes(VARIANTS[variant].encode())
    table = read_table(tmp_path / "table.CSV")
    assert (table.get_ids(), table.get_text("site"), table.notices) == (["007", "008"], ["Müller", "病院"], [])
    assert table.get_paths("image") == [tmp_path / "scans" / "a.nii", tmp_path / "scans" / "b.nii"]
    np.testing.assert_array_equal(table.get_matrix(["age", "contrast"]), [[61, 1234.5], [np.nan, -0.125]])
    assert [table.is_numeric(name) for name in table.columns[1:]] == [False, False, True, True]


@pytest.mark.parametrize(
    ("encoding", "site", "codes"),
    [
        ("utf-16", "病院", []),
        ("cp1252", "Zürich", ["encoding_inferred"]),
        ("cp1252", "Hôpital Européen", ["encoding_inferred"]),
        ("cp1252", "±50", ["encoding_inferred"]),
        ("gbk", "北京", ["encoding_inferred"]),
        ("gbk", "阳性", ["encoding_inferred"]),
    ],
)
def test_legacy_encodings(tmp_path, encoding, site, codes):
    (tmp_path / "table.csv").write_bytes(f"case_id,site,age\r\na,{site},61\r\nb,Oslo,58\r\n".encode(encoding))
    table = read_table(tmp_path / "table.csv")
    assert (table.get_text("site"), get_codes(table.notices)) == ([site, "Oslo"], codes)


def test_unnamed_column_keeps_first_data_row():
    table = parse_table("id,site,y,\na,Oslo,yes,check again\nb,Bern,no,\nc,Rome,no,\n")
    assert table.get_ids() == ["a", "b", "c"]


@pytest.mark.parametrize("cell", ["about 3", "<0.1", "#DIV/0!", "1_2", "(5)", "5-", "10³", "1,2,3", "12 mm", "True"])
def test_invalid_number_is_reported(cell, both_parsers):
    table = parse_table(f'id,x\na,1.5\n\nb,"{cell}"\nc,2\n')
    assert table.is_numeric("x")
    with raises_error("not_a_number", row=4, column="x", value=cell):
        table.get_numbers("x")


def test_percentages_are_read_as_displayed():
    table = parse_table("id;x\na;60%\nb;0,5 %\nc;\nd;0\n")
    assert table.is_numeric("x")
    np.testing.assert_array_equal(table.get_numbers("x"), [60, 0.5, np.nan, 0])


def test_percentage_among_fractions_is_rejected(both_parsers):
    with raises_error("mixed_percentages", row=3, column="x", value="12%"):
        parse_table("id,x\na,0.6\nb,12%\n").get_numbers("x")


@pytest.mark.parametrize(
    "text",
    [
        "id;x\na;1,234\nb;7",
        "id,x\na,1.234\nb,7",
        "id\tx\na\t1.234\nb\t7.0",
        "id\tx\na\t1,234\nb\t7,0",
        "id;x;y\na;1.234;0.5\nb;7;1",
        "id\tx\ty\na\t1.234\t0.5\nb\t7\t1",
    ],
)
def test_decimal_mark_is_inferred(text, both_parsers):
    assert parse_table(text).get_numbers("x").tolist() == [1.234, 7]


@pytest.mark.parametrize(
    "text", ['id,x\na,"1,234"\nb,7', "id;x;y\na;1.234;0,5\nb;7;1", "id;x\na;1.234\nb;0,5", "id\tx\na\t2.165\nb\t155"]
)
def test_ambiguous_decimal_mark_is_rejected(text, both_parsers):
    with raises_error("ambiguous_number", row=2, column="x"):
        parse_table(text).get_numbers("x")


@pytest.mark.parametrize(
    ("text", "code", "parameters"),
    [
        ("", "empty_table", {}),
        ("id,x\n", "empty_table", {}),
        ("Title\nid,x,y\n", "empty_table", {}),
        ("id,x,y\na,1,2\nb,0,5,2\n", "field_count_mismatch", {"row": 3, "field_count": 4}),
        ("id,x,y\na,1,2\nb,1", "field_count_mismatch", {"row": 3, "field_count": 2}),
        ('id,x\na,"1\nb,2\n', "malformed_table", {}),
        ("id,x\na,1\nb,2\nTotal,3\n", "summary_row", {"row": 4}),
        ("id,x,x\na,1,2\n", "duplicate_column", {"column": "x"}),
        ("id,x\na,1\na,2\n", "duplicate_id", {"first_row": 2, "row": 3, "case_id": "a"}),
        ("name,x\na,1\n", "id_column_not_found", {"columns": ["name", "x"]}),
        ("id,xx\na,1\n", "column_not_found", {"column": "x", "columns": ["id", "xx"]}),
        pytest.param("id,x\n1," + "9" * 200_000, "limit_exceeded", {"limit": 131_072}, id="long cell"),
    ],
)
def test_invalid_table_is_rejected(text, code, parameters, both_parsers):
    with raises_error(code, **parameters):
        table = parse_table(text)
        table.get_ids()
        table.get_numbers("x")


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("t.csv", bytes(range(256)), "unknown_encoding"),
        ("t.csv.gz", gzip.compress(PLAIN.encode())[:-12], "unreadable_table"),
        ("t.xlsx", PLAIN.encode(), "unreadable_workbook"),
        ("t.xls", b"", "unreadable_workbook"),
        ("t.ods", PLAIN.encode(), "unreadable_workbook"),
        ("t.numbers", b"", "unsupported_table_format"),
    ],
    ids=["binary", "truncated gzip", "xlsx", "xls", "ods", "numbers"],
)
def test_unreadable_file_is_rejected(tmp_path, name, content, code):
    (tmp_path / name).write_bytes(content)
    with raises_error(code, path=tmp_path / name):
        read_table(tmp_path / name)


@pytest.mark.parametrize("text", ['"","x","y"\n"a",1,2\n"b",3,4\n', "x\ty\tz\na\t1\t2\t0\nb\t3\t4\t0\n"])
def test_r_row_names_are_ids(text, both_parsers):
    table = parse_table(text)
    assert (table.get_ids(), table.get_numbers("x").tolist()) == (["a", "b"], [1, 3])


def test_decimal_ids_preserve_original_text(both_parsers):
    assert parse_table("id,x\n1.1,0\n1.10,0\n").get_ids() == ["1.1", "1.10"]


def test_float_block_between_text_columns(both_parsers):
    table = parse_table("id,dose,sex,a,b,c,y,note\n007,0.5,F,1.25,3,-2.5,01,x\n008,1.5,M,,NA,,0,\n009,,F,1e3,4,,1,z\n")
    assert [table.get_text(name) for name in ("id", "b", "y")] == [
        ["007", "008", "009"],
        ["3", "", "4"],
        ["01", "0", "1"],
    ]
    expected = [[0.5, 1.25, 3, -2.5], [1.5, np.nan, np.nan, np.nan], [np.nan, 1000, 4, np.nan]]
    np.testing.assert_array_equal(table.get_matrix(["dose", "a", "b", "c"]), expected)


def test_ten_thousand_columns():
    names = [f"T{number}_original_glcm_Contrast" for number in range(10_000)]
    table = parse_table(",".join(names) + "\n" + ",".join(map(str, range(10_000))))
    assert table.columns == names and table.get_numbers(names[-1]) == [9999]


def test_select_rows_keeps_row_numbers(both_parsers):
    table = parse_table("id,x,y\na,0.5,1\n\nb,1.5,pending\nc,2.5,3\n")
    selection = table.select_rows([2, 0])
    assert (selection.get_ids(), selection.row_numbers, len(table)) == (["c", "a"], [5, 2], 3)
    assert selection.get_matrix(["x", "y"]).tolist() == [[2.5, 3], [0.5, 1]]
    assert selection.select_rows(np.array([False, True])).get_ids() == ["a"]
    assert table.select_rows([]).get_matrix(["x"]).shape == (0, 1) and table.get_matrix([]).shape == (3, 0)
    with raises_error("not_a_number", row=4):
        table.select_rows([1]).get_numbers("y")


def test_slicer_radiomics_export_is_transposed(both_parsers):
    table = parse_table(
        "Image type\tFeature Class\tFeature Name\tS_segment_1\tS_segment_2\n"
        "diagnostics\tVersions\tPyRadiomics\tv3.1.0\tv3.1.0\n"
        "original\tfirstorder\tMean\t40.5\t-3\nwavelet-LLH\tglcm\tContrast\t1\t2\n"
    )
    assert table.get_ids() == ["S_segment_1", "S_segment_2"]
    assert table.get_numbers("original_firstorder_Mean").tolist() == [40.5, -3]
    assert table.get_numbers("wavelet-LLH_glcm_Contrast").tolist() == [1, 2]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_slicer_radiomics_table_saved_by_slicer(tmp_path, name):
    slicer = pytest.importorskip("slicer")
    rows = [
        ["Image type", "Feature Class", "Feature Name", "Segmentation_segment_Tumour, left", "mask_label_2"],
        ["diagnostics", "Configuration", "Settings", "{'binWidth': 25, 'label': 1}", "{'binWidth': 25, 'label': 2}"],
        ["diagnostics", "Mask-original", "BoundingBox", "(162, 84, 11, 47, 70, 7)", "(1, 2, 3, 4, 5, 6)"],
        ["log-sigma-3-0-mm-3D", "glcm", "Idm", "0.3131", "1e-05"],
    ]
    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass("vtkMRMLTableNode")
    for title, *cells in zip(*rows, strict=True):
        column = node.AddColumn()
        column.SetName(title)
        for row, cell in enumerate(cells):
            column.InsertValue(row, cell)
    node.AddDefaultStorageNode()
    node.GetStorageNode().SetFileName(str(tmp_path / name))
    assert node.GetStorageNode().WriteData(node)
    table = read_table(tmp_path / name)
    assert table.get_ids() == rows[0][3:]
    assert table.get_numbers("log-sigma-3-0-mm-3D_glcm_Idm").tolist() == [0.3131, 1e-5]


def test_quoted_and_unquoted_rows(both_parsers):
    table = parse_table('case_id,note,x\n病,a\x1fb,1\n2,"one,\n""two""",2\n3,,3\n')
    assert table.get_text("note") == ["a b", 'one,\n"two"', ""]
    assert (table.get_ids(), table.get_numbers("x").tolist()) == (["病", "2", "3"], [1, 2, 3])


def read_all_columns(text):
    """Return the text of each column and the values of each numeric column, or the error code if reading fails."""
    try:
        table = parse_table(text)
        columns = [table.get_text(name) for name in table.columns]
    except RadscoreError as error:
        return error.code
    assert {len(cells) for cells in columns} == {len(table)}
    for name in table.columns:
        with suppress(RadscoreError):
            columns.append(table.get_numbers(name))
    return columns


@given(st.sampled_from(["", "id,x\na,0.5\nb,"]), st.text('ab1.,;\t\n\r" -e\0', max_size=60))
def test_parsers_agree_on_any_text(prefix, text):
    expected = read_all_columns(prefix + text)
    with patch.object(delimited, "MIN_PANDAS_CELL_COUNT", 0):
        np.testing.assert_equal(read_all_columns(prefix + text), expected)


@pytest.mark.parametrize("name", ["nsclc_six_cohorts/Maastro.csv.gz", "immune_rna/racle_melanoma_tpm.csv.gz"])
def test_real_tables_match_pandas(data, name):
    expected = pd.read_csv(data / name).select_dtypes("number")
    np.testing.assert_array_equal(read_table(data / name).get_matrix(list(expected)), expected)
