"""Parquet and Arrow files as chunks that are small enough to read one at a time."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from sapwood.files.cells.text import CELLS
from sapwood.runtime.errors import DataError, listed
from sapwood.runtime.forks import require_polars

CHUNK_CELLS = 2**23

_MIN_CHUNK_ROWS = 2**13
_PARQUET_START = b"PAR1\x15"
_ARROW_START = b"ARROW1\0\0"  # Feather is the same format
_ARROW_STREAM_START = b"\xff\xff\xff\xff"  # with no footer, it can only be read whole
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file. `casts` gives the types that its columns share with other files'."""

    path: Path
    name: str
    start: int
    n_rows: int
    casts: Mapping[str, pl.DataType] = field(default_factory=dict)

    def read(self, columns: Sequence[str]) -> pl.DataFrame:
        with readable(self.name):
            scan = _scan(self.path)
            # By position, since polars takes a name such as ^a$ for a pattern.
            positions = {name: position for position, name in enumerate(scan.collect_schema())}
            chosen = pl.nth([positions[name] for name in columns])
            frame = scan.slice(self.start, self.n_rows).select(chosen).collect()
        return cast_to(frame, self.casts)


@dataclass(frozen=True)
class ColumnarFile:
    """A file, of which only the footer has been read."""

    path: Path
    name: str
    types: dict[str, pl.DataType]
    n_rows: int

    @classmethod
    def at(cls, path: Path, name: str) -> "ColumnarFile":
        path = path.absolute()  # a worker has a working folder of its own
        with readable(name):
            types, n_rows = _scan(path).collect_schema(), _scan(path).select(pl.len()).collect().item()
        return cls(path, name, {column: types[column] for column in without_index(types)}, n_rows)

    def chunks(self) -> list[Chunk]:
        """At least one, even where there are no rows."""
        # A power of two, as the row groups of most writers are.
        size = max(_MIN_CHUNK_ROWS, CHUNK_CELLS >> len(self.types).bit_length())
        starts = range(0, self.n_rows or 1, size)
        return [Chunk(self.path, self.name, start, min(size, self.n_rows - start)) for start in starts]

    def is_blank(self, column: str) -> bool:
        return all(is_blank(chunk.read([column]).to_series()) for chunk in self.chunks())


def is_columnar(path: Path) -> bool:
    """Whether a file can be a `ColumnarFile`."""
    if not path.is_file():  # a pipe can be read only once, and only whole
        return False
    return path.suffix.lower() == ".parquet" or _start_of(path).startswith((_PARQUET_START, _ARROW_START))


def is_columnar_start(start: bytes, suffix: str) -> bool:
    """Whether content that starts so is for `read_whole`."""
    return suffix == ".parquet" or start.startswith((_PARQUET_START, _ARROW_START, _ARROW_STREAM_START))


def read_whole(data: bytes, name: str) -> pl.DataFrame:
    with readable(name):
        if data.startswith(_ARROW_STREAM_START):
            frame = pl.read_ipc_stream(data)
        else:
            frame = pl.read_ipc(data) if data.startswith(_ARROW_START) else pl.read_parquet(data)
    return pl.DataFrame([frame[column] for column in without_index(frame.columns)])


def column_names(files: Sequence[ColumnarFile]) -> list[str]:
    """Every column that any file with rows has."""
    return list(dict.fromkeys(name for file in _with_rows(files) for name in file.types))


def chunks_of(
    files: Sequence[ColumnarFile], columns: Sequence[str], labels: Collection[str] | None = None
) -> list[Chunk]:
    """The files as one table, in which each of `columns` has one type. `labels` may become text."""
    files = _with_rows(files)
    for file in files:
        if absent := [name for name in columns if name not in file.types]:
            other = next(other for other in files if absent[0] in other.types)
            raise absent_error(file.name, absent, other.name)
    casts = {}
    for name in columns:
        if len(types := {file.types[name] for file in files}) > 1:
            # A writer that meets only blanks in a column must guess its type, so such a file is ignored.
            non_blank = files if common_type(types) else [file for file in files if not file.is_blank(name)]
            casts[name] = agreed_type(name, {file.types[name]: file.name for file in non_blank}, labels)
    return [replace(chunk, casts=casts) for file in files for chunk in file.chunks()]


def absent_error(file: str, absent: list[str], other: str) -> DataError:
    return DataError(
        f"{file} has no column {listed(absent)}, though {other} has {absent[0]!r}; "
        "add it, or leave it out with --ignore (ignore= in Python)."
    )


def mixed_formats_error(file: str, other: str) -> DataError:
    return DataError(f"Of {file} and {other} only one is Parquet or Arrow; name files of one format.")


def agreed_type(
    column: str, found: Mapping[pl.DataType, str], labels: Collection[str] | None = None
) -> pl.DataType:
    """The type for a column that has these types, each in the place named."""
    common = common_type(found) or (pl.String() if column in (labels or ()) else None)
    if common is None:
        advice = "" if labels is None else ", or pass --categorical (categorical= in Python) for labels"
        held = ", but ".join(f"{dtype} in {place}" for dtype, place in found.items())
        raise DataError(f"Column {column!r} is {held}; write it one way{advice}.")
    return common


def common_type(types: Iterable[pl.DataType]) -> pl.DataType | None:
    """The type that holds values of all these, if they are of one kind."""
    filled = {dtype for dtype in types if dtype != pl.Null}
    if len(filled) <= 1:
        return filled.pop() if filled else pl.Null()
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in filled):
        return pl.String()
    if all(dtype.is_numeric() for dtype in filled):
        if not all(dtype.is_integer() for dtype in filled):
            return pl.Float64()
        return pl.UInt64() if any(dtype == pl.UInt64 for dtype in filled) else pl.Int64()
    zones = {getattr(dtype, "time_zone", None) for dtype in filled}
    units = {getattr(dtype, "time_unit", None) for dtype in filled}
    if all(dtype in (pl.Date, pl.Datetime) for dtype in filled) and len(zones) == 1:
        return pl.Datetime("ns" if "ns" in units else "us", zones.pop())
    if all(dtype == pl.Duration for dtype in filled):
        return pl.Duration("ns" if "ns" in units else "us")
    return None


def cast_to(frame: pl.DataFrame, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
    def cast(cells: pl.Series) -> pl.Series:
        dtype = types.get(cells.name, cells.dtype)
        if dtype == cells.dtype:
            return cells
        if is_blank(cells):
            return pl.Series([], dtype=dtype).extend_constant(None, len(cells)).alias(cells.name)
        try:
            return cells.alias(CELLS).cast(dtype).alias(cells.name)
        except pl.exceptions.InvalidOperationError:
            raise DataError(
                f"Column {cells.name!r} has values that do not fit the other files' {dtype}."
            ) from None

    return pl.DataFrame([cast(cells) for cells in frame]) if types else frame


def without_index(names: Iterable[str]) -> list[str]:
    """The columns but for the row labels that pandas and Dask store beside them."""
    return [name for name in names if not _INDEX.fullmatch(name)]


@contextmanager
def readable(name: str) -> Iterator[None]:
    require_polars("Reading a file")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if isinstance(error, OSError) and type(error) is not OSError:  # such as a file that is gone
            raise
        raise DataError(f"{name} is damaged or is not a Parquet or Arrow file.") from None


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(_ARROW_START))


def _scan(path: Path) -> pl.LazyFrame:
    if _start_of(path) == _ARROW_START:
        return pl.scan_ipc(path, glob=False, hive_partitioning=False)
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def is_blank(cells: pl.Series) -> bool:
    return not (cells.alias(CELLS).drop_nans() if cells.dtype.is_float() else cells).count()


def _with_rows(files: Sequence[ColumnarFile]) -> Sequence[ColumnarFile]:
    return [file for file in files if file.n_rows] or files[:1]
