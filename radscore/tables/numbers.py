"""Number parsing across locales."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "#n/a", "<na>", "null"})
_MISSING_NUMBERS = MISSING | {"none", ".", "-"}  # in a text column, these are values

_PLAIN = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}((?P=group)\d{3})*((?!(?P=group))[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


class NumericCell(str):
    """The text of a numerically typed cell. Its decimal point is unambiguous and is ignored in locale detection."""


def parse_number(cell: str) -> float | None:
    """Return the value of `cell`: NaN if missing, None if not a number. A single comma or point is a decimal mark."""
    text = _normalize_number(cell)
    if text in _MISSING_NUMBERS:
        return math.nan
    return float(text.replace(",", ".")) if _PLAIN.fullmatch(text) else None


def find_ambiguous_mark(cell: str) -> str | None:
    """Return the separator in `cell` if it can be a decimal or a thousands separator, as in 1,234, or else None."""
    match = _AMBIGUOUS.fullmatch(cell)
    return match[1] if match and not isinstance(cell, NumericCell) else None


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that are unambiguously decimal marks in at least one of `cells`."""
    texts = (
        _normalize_number(cell) for cell in cells if not (isinstance(cell, NumericCell) or find_ambiguous_mark(cell))
    )
    return {mark for text in texts if _PLAIN.fullmatch(text) for mark in ".," if mark in text}


def _normalize_number(cell: str) -> str:
    """Return `cell` in lower case, with ASCII digits and signs and without thousands separators."""
    if not cell.isascii() and not re.search("[²³¹⁰-⁹]", cell):  # NFKC would convert 10³ to 103
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    grouped = None if _PLAIN.fullmatch(cell) else _GROUPED.fullmatch(cell)
    return cell.replace(grouped["group"], "") if grouped else cell.lower()
