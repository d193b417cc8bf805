"""Scoring rows from a table of bands alone, as its reader would, to check it against the model."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl


class _Band(NamedTuple):
    kind: str
    lower: float | None
    upper: float | None
    categories: str | None


def table_totals(table: pl.DataFrame, rows: pl.DataFrame, amounts: list[str]) -> np.ndarray:
    """Rows x `amounts`: the base line, plus the one line of each term that a row meets, plus any offset."""
    cells = {column.name: column.alias("cells") for column in rows}  # polars takes ^a$ for a pattern
    numbers = np.column_stack([table.get_column(name).cast(pl.Float64).to_numpy() for name in amounts])
    totals, terms = np.zeros((rows.height, len(amounts))), dict[tuple[Any, ...], list[int]]()
    lines = table.to_dicts()
    for at, line in enumerate(lines):
        if line["kind"] == "base":
            totals += numbers[at]
        elif line["kind"] in ("exposure", "offset"):
            values = cells[line["column"]].cast(pl.Float64).to_numpy()[:, None]
            with np.errstate(divide="ignore"):
                totals += numbers[at] * (np.log(values) if line["kind"] == "exposure" else values)
        elif line["kind"] != "cutoff":
            term = tuple(line[key] for key in ("column", "part", "column_2", "part_2"))
            terms.setdefault(term, []).append(at)
    for positions in terms.values():
        totals += numbers[positions][_lines_met([lines[at] for at in positions], cells)]
    return totals


def _lines_met(lines: list[dict[str, Any]], cells: Mapping[str, pl.Series]) -> np.ndarray:
    """Each row's position among one term's lines."""
    of_lines, of_rows = [], []
    for end in ("",) if lines[0]["column_2"] is None else ("", "_2"):
        of_axis = [_Band(*(line[field + end] for field in _Band._fields)) for line in lines]
        bands = {band: at for at, band in enumerate(dict.fromkeys(of_axis))}
        of_lines.append([bands[band] for band in of_axis])
        of_rows.append(_bands_met(list(bands), cells[lines[0]["column" + end]], lines[0]["part" + end]))
    grid = np.zeros([max(places) + 1 for places in of_lines], np.intp)
    grid[tuple(of_lines)] = np.arange(len(lines))
    return np.asarray(grid[tuple(of_rows)])


def _bands_met(bands: list[_Band], cells: pl.Series, part: str | None) -> np.ndarray:
    kinds = {band.kind: at for at, band in enumerate(bands)}
    listed = {value: at for at, band in enumerate(bands) for value in json.loads(band.categories or "[]")}
    if "range" not in kinds:
        listed |= dict.fromkeys((None, ""), kinds["missing"])
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        return np.array([listed.get(cell, kinds.get("unseen", kinds["missing"])) for cell in cells.to_list()])
    numbers = _numbers(cells, part)
    marked = _numbers(cells, "seconds" if part else None)
    markers = [
        np.datetime64(marker, "s").astype(np.int64) if isinstance(marker, str) else marker
        for marker in listed
    ]
    ranges = [at for at, band in enumerate(bands) if band.kind == "range"]
    edges = np.array([bands[at].upper for at in ranges[:-1]], np.float64)
    is_missing = np.isnan(numbers) | np.isin(marked, markers)
    return np.where(is_missing, kinds["missing"], np.array(ranges)[edges.searchsorted(numbers)])


def _numbers(cells: pl.Series, part: str | None) -> np.ndarray:
    if part == "seconds":
        ticks = cells.to_numpy()
        whole = ticks.astype(f"{ticks.dtype.kind}8[s]")
        return np.asarray(whole.astype(np.int64) + (ticks - whole) / np.timedelta64(1, "s"))
    if part is not None:
        name, _, zone = part.partition(" in ")
        cells = getattr((cells.dt.convert_time_zone(zone) if zone else cells).dt, name)()
    return cells.cast(pl.Float64).to_numpy()
