"""Refusing, before it starts, work that cannot fit in memory. Each estimate errs on the low side."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from sapwood.estimators.families import capabilities_of
from sapwood.files.formats.columnar import ColumnarFile, is_columnar
from sapwood.files.formats.compression import unpacked
from sapwood.runtime.errors import DataError
from sapwood.runtime.resources import memory_limit
from sapwood.workflow.frontend import option

_BYTES_A_TEXT_CELL = 40  # the bytes, the text and a string for each cell come first
_BYTES_A_BINNED_CELL, _BYTES_A_BINNED_ROW = 2, 26
_BYTES_A_NODE = 108  # it is copied once, as the trees are joined
_NODES_A_ROW = {"classification": 0.05, "regression": 1.0}


class Size(NamedTuple):
    """A table's size: exact for Parquet and Arrow, and estimated from the first lines of text."""

    rows: int
    cells: int
    bytes_to_hold: float


def size_of(files: list[Path]) -> Size:
    rows, cells, bytes_to_hold = zip(Size(0, 0, 0), *map(_size_of_file, files), strict=True)
    return Size(sum(rows), sum(cells), sum(bytes_to_hold))


def check_table_fits(size: Size, work: str, advice: str, binned_copies: int = 0) -> None:
    _check(size.bytes_to_hold + binned_copies * _binned(size.rows, size.cells), work, advice)


def check_bins_fit(n_rows: int, n_columns: int) -> None:
    needed = _binned(n_rows, n_rows * n_columns)
    advice = f"leave out columns with {option('ignore')}, or use a cluster with {option('scheduler')}"
    _check(needed, f"Boosting on {n_rows:,} rows", advice)


def check_trees_fit(estimator: Any, task: str, X: pl.DataFrame) -> None:
    """A forest of trees that grow without a limit is far larger than its table."""
    settings = estimator.get_params(deep=False)
    is_unlimited = all(
        settings.get(name) is None for name in ("max_depth", "max_leaf_nodes", "max_samples", "estimator")
    )
    n_trees, leaf = settings.get("n_estimators"), settings.get("min_samples_leaf", 1)
    is_forest = capabilities_of(estimator).averages_trees
    if is_forest and is_unlimited and type(n_trees) is int and type(leaf) is int:
        n_rows, n_distinct = X.height, X.hash_rows().n_unique()  # no split separates equal rows
        needed = n_trees * n_distinct * _NODES_A_ROW[task] / max(leaf, 1) * _BYTES_A_NODE
        advice = f"pass {option('model', 'boosting')}, or {option('set', {'min_samples_leaf': 50})}"
        _check(needed, f"Growing {n_trees:,} full trees on {n_rows:,} rows", advice)


def _binned(n_rows: int, n_cells: int) -> int:
    return n_cells * _BYTES_A_BINNED_CELL + n_rows * _BYTES_A_BINNED_ROW


def _check(needed: float, work: str, advice: str) -> None:
    if needed > (limit := memory_limit()):
        raise DataError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, "
            f"but there are {limit / 1e9:,.1f} GB; {advice}."
        )


def _size_of_file(path: Path) -> Size:
    if is_columnar(path):
        file = ColumnarFile.at(path, path.name)
        a_row = (
            pl.DataFrame(schema={str(at): dtype for at, dtype in enumerate(file.types.values())})
            .clear(8)
            .estimated_size()
            / 8
        )
        # Twice, because splitting off the held-out rows copies the table.
        return Size(file.n_rows, file.n_rows * len(file.types), 2 * a_row * file.n_rows)
    if not path.is_file():
        return Size(0, 0, 0)
    with unpacked(path) as content:
        start = content.start(2**18)
        times = content.estimated_size() / max(len(start), 1)
    lines = start.count(b"\n")
    separators = max(map(start.count, (b",", b";", b"\t", b"|"))) or len(start.split()) - lines
    cells = int((lines + separators) * times)
    return Size(int(lines * times), cells, cells * _BYTES_A_TEXT_CELL)
