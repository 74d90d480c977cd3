"""Writing of tables that round-trip without loss, with spreadsheet formulas escaped."""

import csv
import gzip
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic_core import to_json

from radscore.core.atomic_io import write_atomically
from radscore.tables.numbers import parse_number
from radscore.tables.reading import reset_frame_index
from radscore.tables.table import FORMULA_START

if TYPE_CHECKING:
    import pandas as pd


def write_table(path: Path | str, columns: Sequence[str], rows: Iterable[Iterable[Any] | Mapping[str, Any]]) -> None:
    """Write `rows` to `path` atomically, as CSV unless its suffix is .tsv, .gz or .xlsx.

    Each row is a sequence ordered as `columns`, or a mapping by column name. None, NaN and missing keys are left blank.
    """
    ordered_rows = (map(row.get, columns) if isinstance(row, Mapping) else row for row in rows)
    _write_rows(Path(path), ([_convert_value(value) for value in row] for row in chain([columns], ordered_rows)))


def write_frame(path: Path | str, frame: "pd.DataFrame") -> None:
    """Write `frame` to `path` as `write_table` does. A named or non-default index becomes the first column."""
    frame = reset_frame_index(frame)
    is_float = np.array([dtype == np.float64 and Path(path).suffix.lower() != ".xlsx" for dtype in frame.dtypes], bool)
    floats, others = frame.iloc[:, is_float].to_numpy(float), frame.iloc[:, ~is_float].to_numpy(object, na_value=None)

    def convert_row(index: int) -> list[Any]:
        row = np.empty(len(is_float), object)
        row[~is_float] = [_convert_value(value) for value in others[index]]
        # The JSON encoder writes the shortest exact decimals, five times faster than repr.
        row[is_float] = to_json(floats[index].tolist())[1:-1].decode().replace("NaN", "").split(",")
        return row.tolist()

    _write_rows(Path(path), chain([[*map(_convert_value, frame.columns)]], map(convert_row, range(len(frame)))))


def _convert_value(value: Any) -> str | float | None:
    """Return `value` as a number, None or text. Text that a spreadsheet would evaluate is prefixed by an apostrophe."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if value is None or isinstance(value, int):
        return value
    text = value.as_posix() if isinstance(value, Path) else str(value)
    return f"'{text}" if FORMULA_START.match(text.lstrip(" ")) and parse_number(text) is None else text


def _write_rows(path: Path, rows: Iterable[list[Any]]) -> None:
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    with write_atomically(path) as temporary_path:
        if suffixes[-1:] == [".xlsx"]:
            _write_workbook(temporary_path, rows)
        else:
            open_file: Any = gzip.open if suffixes[-1:] == [".gz"] else open
            with open_file(temporary_path, "wt", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="\t" if ".tsv" in suffixes else ",").writerows(rows)


def _write_workbook(path: Path, rows: Iterable[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def create_cell(value: Any) -> Any:
        if not isinstance(value, float):
            return ILLEGAL_CHARACTERS_RE.sub("", value) if isinstance(value, str) else value
        cell = WriteOnlyCell(sheet, repr(value))  # openpyxl would round a float to 16 digits
        cell.data_type = "n" if math.isfinite(value) else "s"
        return cell

    for row in rows:
        sheet.append([create_cell(value) for value in row])
    workbook.save(path)
