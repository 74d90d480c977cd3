"""Reading synthetic .xlsx, .xls and .ods workbooks."""

from datetime import datetime

import numpy as np
import odfdo
import openpyxl
import pytest
import xlwt

from radscore.tables import read_table
from support.errors import get_codes, raises_error

# A cell is a value, or a tuple of a value, its number format and its displayed text.
# A merged range is its first row, last row, first column and last column, from 0.


def split_cell(cell):
    return cell if isinstance(cell, tuple) else (cell, "General", None)


def write_xlsx(path, sheets, merged_ranges, hidden_names):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden_names else "visible"
        for row_number, row in enumerate(rows, start=1):
            for column_number, (value, number_format, _) in enumerate(map(split_cell, row), start=1):
                sheet.cell(row_number, column_number, value).number_format = number_format
    for top, bottom, left, right in merged_ranges:
        sheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    workbook.save(path)


def write_xls(path, sheets, merged_ranges, hidden_names):
    workbook = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.add_sheet(name)
        sheet.visibility = name in hidden_names
        for row_index, row in enumerate(rows):
            for column_index, (value, number_format, _) in enumerate(map(split_cell, row)):
                if value is not None:
                    sheet.write(row_index, column_index, value, xlwt.easyxf(num_format_str=number_format))
    for merged_range in merged_ranges:
        sheet.merge(*merged_range)
    workbook.save(path)


def write_ods(path, sheets, merged_ranges, hidden_names):
    document = odfdo.Document("spreadsheet")
    document.body.clear()
    for name, rows in sheets.items():
        sheet = odfdo.Table(name)
        for row_index, row in enumerate(rows):
            for column_index, (value, number_format, text) in enumerate(map(split_cell, row)):
                cell_type = "percentage" if "%" in number_format else None
                sheet.set_cell((column_index, row_index), odfdo.Cell(value, text=text, cell_type=cell_type))
        sheet.append_row(odfdo.Row(repeated=1_000_000))  # as LibreOffice stores a formatted column
        document.body.append(sheet)
    for top, bottom, left, right in merged_ranges:
        sheet.set_span((left, top, right, bottom))
    for name in hidden_names:
        document.set_table_displayed(name, False)
    document.save(path)


@pytest.fixture(params=["xlsx", "xls", "ods"])
def round_trip(request, tmp_path):
    """A function that writes sheets in each format and reads the table. The merged ranges are in the last sheet."""

    def write_and_read(sheets, merged_ranges=(), hidden_names=()):
        path = tmp_path / f"table.{request.param}"
        {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}[request.param](
            path, sheets, merged_ranges, hidden_names
        )
        return read_table(path)

    return write_and_read


def test_notes_title_and_formatted_cells(round_trip, tmp_path):
    date = (datetime(2024, 1, 2), "yyyy-mm-dd", "02.01.2024")
    rows = [
        ["Cohort"],
        [],
        [None, "case_id", "site", "image", "age", "contrast", "date", "msi"],
        [None, (7, "000", "007"), "Müller", "scans\\a.nii", 61.0, (1234.567, "0.0", "1234.6"), date, True],
        [None, "008", "病院", "scans/b.nii", "#N/A", "-0,125", None, False],
    ]
    table = round_trip({"Notes": [["Notes come first"]], "Cases": rows})
    assert (table.get_ids(), table.row_numbers, table.notices) == (["007", "008"], [4, 5], [])
    assert [table.get_text(name) for name in ("site", "date", "msi")] == [
        ["Müller", "病院"],
        ["2024-01-02", ""],
        ["True", "False"],
    ]
    assert table.get_paths("image") == [tmp_path / "scans" / "a.nii", tmp_path / "scans" / "b.nii"]
    np.testing.assert_array_equal(table.get_matrix(["age", "contrast"]), [[61, 1234.567], [np.nan, -0.125]])


def test_percent_format_is_read_as_displayed(round_trip):
    rows = [[f"c{index}", (value, "0%", f"{value:.0%}")] for index, value in enumerate([0, 0.07, 0.6, 0.01234, 1])]
    table = round_trip({"Cases": [["case_id", "pdl1"], *rows]})
    assert table.get_text("pdl1") == ["0%", "7%", "60%", "1.234%", "100%"]
    assert table.get_numbers("pdl1").tolist() == [0, 7, 60, 1.234, 100]


def test_quoted_percent_sign_does_not_scale(tmp_path):
    write_xlsx(tmp_path / "t.xlsx", {"Cases": [["case_id", "pdl1"], ["a", (60, '0"%"', None)]]}, (), ())
    assert read_table(tmp_path / "t.xlsx").get_numbers("pdl1").tolist() == [60]


def test_only_text_cells_are_ambiguous(round_trip):
    table = round_trip(
        {"Cases": [["case_id", "size", "weight", "days"], ["a", 2.165, 0.5, "2.165"], ["b", 155, 1, 155]]}
    )
    assert table.get_numbers("size").tolist() == [2.165, 155]
    with raises_error("ambiguous_number", row=2, column="days"):
        table.get_numbers("days")


def test_merged_cells_are_filled_down(round_trip):
    rows = [
        ["case_id", "patient_id", "Clinical", None],
        [None, None, "sex", "site"],
        ["a", "P1", "F", "Oslo"],
        ["b", None, "F", None],
        ["c", None, None, None],
        ["d", None, "M", "Bern"],
    ]
    table = round_trip({"Cases": rows}, [(0, 1, 0, 0), (0, 1, 1, 1), (0, 0, 2, 3), (2, 4, 1, 1), (2, 3, 3, 3)])
    assert {name: table.get_text(name) for name in table.columns} == {
        "case_id": ["a", "b", "c", "d"],
        "patient_id": ["P1", "P1", "P1", ""],
        "sex": ["F", "F", "", "M"],
        "site": ["Oslo", "Oslo", "", "Bern"],
    }


def test_other_sheets_are_reported(round_trip):
    sheets = {name: [["case_id", "y"], [name, 1]] for name in ("Old", "Center A", "Center B")}
    table = round_trip(sheets | {"Notes": [["Exported in May"]]}, hidden_names=["Old"])
    assert (table.get_ids(), get_codes(table.notices)) == (["Center A"], ["sheets_ignored"])
    assert table.notices[0].parameters["sheets"] == ["Center B"]
