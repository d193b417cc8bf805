"""How a result shows itself: a few lines at a prompt, and tables in a notebook.

A result derives from `Displayed` and gives a `Display` of plain text, which is escaped here and nowhere else.
"""

import html
import math
from collections.abc import Sequence
from typing import NamedTuple

from sapwood.runtime.errors import shortened

_MAX_ROWS, _MAX_CELL_LENGTH, _MAX_REPR_LENGTH = 30, 120, 200
_SHORT_CELL_LENGTH = 30
# No colours but a grey that is half clear, so that the notebook's own theme decides, light or dark.
_CELL = "padding: 3px 8px; vertical-align: bottom; border-bottom: 1px solid #8884; unicode-bidi: isolate"
# Jupyter would otherwise set the text between two dollar signs as mathematics.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


class Table(NamedTuple):
    """Cells as text. The columns at the positions in `numbers` are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    title: str = ""
    note: str = ""


class Display(NamedTuple):
    """`headline` is one short sentence, which is also the `repr`. `parts` are sentences and tables."""

    headline: str
    parts: Sequence[str | Table] = ()


class Displayed:
    """A dataclass that derives from this needs `repr=False`."""

    def _display(self) -> Display:
        raise NotImplementedError

    def __repr__(self) -> str:
        headline = shortened(escape_unprintable(self._display().headline), _MAX_REPR_LENGTH)
        return f"<{type(self).__name__}: {headline.removesuffix('.')}>"

    def _repr_html_(self) -> str:
        headline, parts = self._display()
        body = [_table(part) if isinstance(part, Table) else _paragraph(part) for part in parts]
        return (
            f'<div class="{_NO_MATHEMATICS}" style="overflow-x: auto; overflow-wrap: break-word">'
            f"{_paragraph(headline, 'font-weight: 600')}{''.join(body)}</div>"
        )


def figure(value: float | None, digits: int = 4, sign: str = "") -> str:
    """A number with so many significant digits, or all its whole ones; nothing where there is none."""
    if value is None or math.isnan(value):
        return ""
    is_long = 10**digits - 0.5 <= abs(value) < 1e15
    return f"{value:{sign},.0f}" if is_long else f"{value:{sign}z.{digits}g}"


def with_error(value: float | None, error: float | None, sign: str = "") -> str:
    """Such as "0.863 ± 0.011": as many decimals as the standard error gives a meaning."""
    if value is None or not error or not 1e-6 < error < 1e15:
        return figure(value, 3, sign) + (f" ± {error:.2g}" if error and math.isfinite(error) else "")
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return f"{value:{sign}z,.{decimals}f} ± {error:,.{decimals}f}"


def escape_unprintable(text: str) -> str:
    """The text with line breaks, escape codes and other unprintable characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _escaped(text: str) -> str:
    return html.escape(escape_unprintable(text))


def _paragraph(text: str, style: str = "") -> str:
    return f'<p style="margin: 8px 0 4px; {style}">{_escaped(text)}</p>' if text else ""


def _table(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        styles = (
            f"text-align: {'right' if at in table.numbers else 'left'}; "
            f"white-space: {'nowrap' if tag == 'td' and len(cell) <= _SHORT_CELL_LENGTH else 'normal'}"
            for at, cell in enumerate(cells)
        )
        written = (
            f'<{tag} style="{_CELL}; {style}">{_escaped(shortened(cell, _MAX_CELL_LENGTH))}</{tag}>'
            for style, cell in zip(styles, cells, strict=True)
        )
        return f"<tr>{''.join(written)}</tr>"

    n_more = len(table.rows) - _MAX_ROWS
    notes = [f"{n_more:,} more lines are in to_frame()." if n_more > 0 else "", table.note]
    return (
        _paragraph(table.title)
        + '<table style="margin: 0; border-collapse: collapse; table-layout: auto; color: inherit; '
        f'font-variant-numeric: tabular-nums"><thead>{line("th", table.header)}</thead>'
        f"<tbody>{''.join(line('td', cells) for cells in table.rows[:_MAX_ROWS])}</tbody></table>"
        + _paragraph(" ".join(filter(None, notes)), "font-size: 0.9em; opacity: 0.8")
    )
