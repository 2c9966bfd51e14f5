"""Lays out a profile's rows, for a test's failure and for a notebook."""

import html
import linecache
import os
from collections.abc import Callable, Sequence

from heaptide._reader import format_size
from heaptide._results import Frame, Row

Cells = Sequence[Sequence[str]]
_FIGURE_COLUMNS = 2
_LEAST_SHARE = 0.005


def printable(text: str) -> str:
    """Names and source lines must not steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def source_of(place: Row | Frame) -> str:
    """Code that has no file, such as a notebook's cell, may still be in `linecache`.

    The text of a real file is missing for a reason: the file holds settings, or has changed.
    """
    if place.source or place.file not in linecache.cache or os.path.exists(place.file):
        return place.source or ""
    return linecache.getline(place.file, place.line or 0).strip()


def _details_of(row: Row) -> str:
    """Its blocks, where they were allocated, and its callers. A single block would only repeat the size."""
    blocks = row.blocks if row.blocks and not row.blocks.startswith("1 ") else ""
    origin = f"{blocks} in {row.allocated_in}".lstrip() if row.allocated_in else blocks
    return "; ".join(part for part in (origin, row.remark) if part)


def cells_of(rows: list[Row], total_bytes: int, label: Callable[[Row], str] = lambda row: row.label) -> Cells:
    """Size, share, place, source and details. Crumbs after the first row are left out."""
    return [
        (
            format_size(row.bytes),
            f"{row.bytes / max(total_bytes, 1):.0%}",
            *map(printable, (label(row), source_of(row), _details_of(row))),
        )
        for row in rows
        if row is rows[0] or row.bytes >= _LEAST_SHARE * total_bytes
    ]


def as_notes(notes: list[str]) -> list[str]:
    return [f"note: {printable(note)}" for note in notes]


def as_text(cells: Cells) -> str:
    """The first two columns are figures."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        return cell.rjust(widths[column]) if column < _FIGURE_COLUMNS else cell.ljust(widths[column])

    return "\n".join("".join(f"  {padded(*cell)}" for cell in enumerate(row)).rstrip() for row in cells)


def as_html(cells: Cells) -> str:
    def tagged(column: int, cell: str) -> str:
        style = "text-align:right" if column < _FIGURE_COLUMNS else "text-align:left;font-family:monospace"
        return f'<td style="{style}">{html.escape(cell)}</td>'

    rows = ("".join(tagged(*cell) for cell in enumerate(row)) for row in cells)
    # Without these classes Jupyter would take the text between two dollar signs for mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
