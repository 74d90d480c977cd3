"""HTML rendering of results for notebooks."""

from collections.abc import Iterable, Mapping
from html import escape


def format_html_table(title: str, values: Mapping[str, object], notices: Iterable[str] = ()) -> str:
    """Return HTML with `title`, one row for each of `values`, and a list of `notices`. All text is escaped."""
    cells = {name: f"{value:.6g}" if isinstance(value, float) else str(value) for name, value in values.items()}
    rows = "".join(f"<tr><th>{escape(name)}</th><td>{escape(cell)}</td></tr>" for name, cell in cells.items())
    items = "".join(f"<li>{escape(notice)}</li>" for notice in notices)
    return f"<table><caption>{escape(title)}</caption>{rows}</table><ul>{items}</ul>"
