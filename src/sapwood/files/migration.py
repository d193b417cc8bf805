"""What a model's `spellings` without a version mean, in the terms of today's reader."""

from collections.abc import Iterable
from dataclasses import replace

from sapwood.files.cells.durations import NEVER_MINUTES
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.cells.units import standard_unit
from sapwood.files.source import ReadOptions


def migrate(
    formats: ColumnFormats, options: ReadOptions, columns: Iterable[str]
) -> tuple[ColumnFormats, ReadOptions]:
    """Formats and options under which each cell that such a model could read keeps its value, or is refused.

    Its reader kept units as written, took 48:10 for hours, left merged cells blank and had one row of names.
    """
    formats = replace(
        formats,
        units={name: standard_unit(unit) for name, unit in formats.units.items()},
        minutes_from={name: NEVER_MINUTES for name in columns if name not in formats.units},
    )
    return formats, replace(options, join_header_rows=False, fill_merged_cells=False, strict_spellings=True)
