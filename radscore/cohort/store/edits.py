"""Manual edits of a cohort directory. Each function locks the directory and saves the changes."""

from collections.abc import Sequence
from pathlib import Path

from radscore.cohort.store.repository import open_cohort_for_writing


def add_column(directory: Path | str, column: str) -> None:
    """Add the empty value column `column` to the cohort in `directory`."""
    with open_cohort_for_writing(directory) as cohort:
        cohort.add_column(column)


def set_values(directory: Path | str, values: dict[str, dict[str, object]]) -> None:
    """Write `values`, by case ID and column, to the cohort in `directory`. None clears a cell."""
    with open_cohort_for_writing(directory) as cohort:
        for case_id, cells in values.items():
            for column, value in cells.items():
                cohort.set_value(case_id, column, "" if value is None else str(value))


def remove_cases(directory: Path | str, case_ids: Sequence[str]) -> None:
    """Remove `case_ids` from the cohort in `directory`, and delete the stored copies of their files."""
    with open_cohort_for_writing(directory) as cohort:
        for case_id in case_ids:
            cohort.remove_case(case_id)
