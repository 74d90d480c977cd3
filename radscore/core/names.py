"""Normalization of category levels and of name lists, for comparison."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

ABBREVIATIONS = {"y": "yes", "n": "no", "pos": "positive", "neg": "negative"}

type NameList = str | Sequence[str] | None
"""A sequence of names, or a comma-separated string."""


def normalize_level(level: object) -> str:
    """Return the canonical form of `level`, so that 'MSI-H' equals 'msi h', 'Y' equals 'yes' and '1' equals '1.0'."""
    word = unicodedata.normalize("NFKC", str(level)).strip().casefold().replace("−", "-")
    word = re.sub(r"(?<=\w\w)\.$", "", word)
    if re.fullmatch(r"-?\d+(\.\d*)?", word):
        return f"{Decimal(word).normalize():f}"
    return ABBREVIATIONS.get(word) or re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|\s+|(?<=\d)[.,]0+$", "", word)


def split_names(names: NameList) -> list[str]:
    """Return `names` as a list of stripped, non-empty strings."""
    parts = names.split(",") if isinstance(names, str) else names or []
    return [name.strip() for name in parts if name.strip()]
