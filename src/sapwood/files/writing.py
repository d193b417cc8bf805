"""Writing a table to CSV, TSV, Parquet, Arrow or xlsx, whole or not at all."""

import io
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from sapwood.files.formats.columnar import common_type
from sapwood.files.formats.compression import COMPRESSED_SUFFIXES, packed, table_suffix
from sapwood.runtime.atomic import replacing
from sapwood.runtime.errors import DataError, SettingError, counted, warn
from sapwood.runtime.forks import require_polars

XLSX_ROWS = 1_048_575  # below the header
XLSX_COLUMNS = 16_384
XLSX_CELL_LENGTH = 32_767

_SEPARATORS = {".csv": ",", ".tsv": "\t", "": ","}  # a device such as /dev/stdout has no extension
_COLUMNAR = (".parquet", ".arrow", ".feather")
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-]([0-9.,]*[0-9]([eE][+-]?[0-9]+)?%?|inf)?$"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Digits with nothing but signs, a month's name or the letters of a time or an exponent; and the constants.
_CONVERTED = rf"(?i)^(?:(?:[^\pL<>\[\]]|[et]|[ap]m|(?:{_MONTH})[a-z]*)*|\s*(?:true|false|#.*)\s*)$"
_KEPT_NUMBER = r"^(0|-?[1-9][0-9]{0,10})$"


def kept_as_text(cells: pl.Series) -> pl.Series:
    """For a CSV file: an apostrophe before text that a spreadsheet would run, or make a number or a date.

    Text that starts with an apostrophe gets one too, so a reader always removes the first.
    """
    is_converted = cells.str.contains(_CONVERTED) & cells.str.contains(r"(?i)\d|true|false|#")
    is_risky = cells.str.contains(_FORMULA) | cells.str.starts_with("'") | is_converted
    is_guarded = (is_risky & ~cells.str.contains(_KEPT_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(is_guarded, cells).alias(cells.name)


def has_types(path: Path | None) -> bool:
    """Whether an output's format keeps its columns' types. None stands for stdout."""
    return path is not None and path.suffix.lower() in (*_COLUMNAR, ".xlsx")


def check_writable(path: str | os.PathLike[str], rows: int = 0) -> None:
    """Refuse, before any work is done, a format that is unknown or cannot hold this many rows."""
    suffix = Path(path).suffix.lower()
    if table_suffix(Path(path)) not in _SEPARATORS and not has_types(Path(path)):
        ending = table_suffix(Path(path)) + (suffix if suffix in COMPRESSED_SUFFIXES else "")
        raise SettingError(
            f"Cannot write {ending} files: end the name in .csv, .tsv, .parquet, .arrow, .feather or .xlsx. "
            "After .csv or .tsv may come .gz, .zst, .bz2, .xz or .zip."
        )
    if suffix == ".xlsx" and rows > XLSX_ROWS:
        raise DataError(f"An xlsx sheet holds {XLSX_ROWS:,} rows, not {rows:,}: write .csv or .parquet.")


def write_table(
    table: pl.DataFrame | Iterable[pl.DataFrame], path: str | os.PathLike[str], *, guard_formulas: bool = True
) -> None:
    """Write one frame, or frames with the same columns in turn, in the format that the extension names."""
    require_polars("Writing a table")
    check_writable(path, table.height if isinstance(table, pl.DataFrame) else 0)
    frames = iter([table] if isinstance(table, pl.DataFrame) else table)
    suffix = Path(path).suffix.lower()
    with replacing(path) as scratch, scratch.open("wb") as stream:
        if suffix in _COLUMNAR:
            _write_columnar(frames, stream, as_arrow=suffix != ".parquet")
        elif suffix == ".xlsx":
            _write_workbook(frames, stream)
        else:
            separator = _SEPARATORS[table_suffix(Path(path))]
            with packed(stream, Path(path)) as text:
                write_delimited(frames, text, separator, guard_formulas=guard_formulas)


def write_delimited(
    frames: Iterable[pl.DataFrame], stream: IO[bytes], separator: str = ",", *, guard_formulas: bool = True
) -> None:
    """Write UTF-8 text. Guarding puts an apostrophe before text that a spreadsheet would run."""
    guarded = 0

    def safe(cells: pl.Series) -> pl.Series:
        nonlocal guarded
        if not guard_formulas or cells.dtype != pl.String:
            return cells
        risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)).fill_null(False)
        guarded += int(risky.sum())
        return ("'" + cells).zip_with(risky, cells).alias(cells.name)

    for number, frame in enumerate(frames):
        if number == 0:
            names = pl.DataFrame([safe(pl.Series(frame.columns)).to_list()], orient="row")
            stream.write(names.write_csv(include_header=False, separator=separator).encode())
        columns = [safe(cells) for cells in _flattened(frame)]
        # Through Python's own write, so that a full disk or a closed pipe raises its usual error.
        for part in pl.DataFrame(columns).iter_slices(100_000):
            stream.write(part.write_csv(include_header=False, separator=separator).encode())
    if guarded:
        warn(
            f"Put an apostrophe before {counted(guarded, 'cell')} that a spreadsheet would run as a "
            "formula; --no-guard (no_guard=True in Python) writes them untouched.",
            kind="guarded_formulas",
        )


def _flattened(frame: pl.DataFrame) -> Iterator[pl.Series]:
    """Each column in a type that a cell can hold, named by its position: polars takes ^a$ for a pattern."""
    for position, named in enumerate(frame):
        cells = named.alias(str(position + 1))
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise DataError(f"Column {named.name!r} holds {cells.dtype} values, which only .parquet keeps.")
        if isinstance(cells.dtype, pl.Duration):
            cells = cells.dt.to_string("iso")
        yield cells.cast(pl.String) if isinstance(cells.dtype, pl.Categorical | pl.Enum) else cells


class _ErrorKeepingStream(io.RawIOBase):
    """polars turns a failed write into an error of its own. On leaving, this raises the stream's instead."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return self._stream.write(data)
        except OSError as error:
            self._error = error
            raise

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        if self._error is not None:
            raise self._error from None


@contextmanager
def _naming_if_full(folder: str | Path) -> Iterator[None]:
    """Name the temporary folder in a failed write, since it may be on another disk than the output."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(folder)) from None


def write_scratch_parquet(frame: pl.DataFrame, path: Path) -> None:
    """Write a temporary file that is quick to read again."""
    with _naming_if_full(path.parent), path.open("wb") as stream, _ErrorKeepingStream(stream) as sink:
        frame.write_parquet(sink, compression="lz4")


def _write_columnar(frames: Iterator[pl.DataFrame], stream: IO[bytes], *, as_arrow: bool) -> None:
    # polars cannot append to such a file, so the parts wait on disk and are then streamed into one.
    with tempfile.TemporaryDirectory(prefix="sapwood-") as folder:
        parts: list[pl.LazyFrame] = []
        types: defaultdict[int, set[pl.DataType]] = defaultdict(set)
        for frame in frames:
            path = Path(folder, f"{len(parts)}.parquet")
            write_scratch_parquet(frame, path)
            parts.append(pl.scan_parquet(path, glob=False))
            for position, dtype in enumerate(frame.dtypes):
                types[position].add(dtype)
        common = {at: common_type(own) or pl.String for at, own in types.items() if len(own) > 1}
        casts = [pl.nth(position).cast(dtype) for position, dtype in common.items()]
        whole = pl.concat([part.with_columns(casts) for part in parts], parallel=False)
        with _ErrorKeepingStream(stream) as sink:
            if as_arrow:  # without string views, which older readers lack
                whole.sink_ipc(sink, compat_level=pl.CompatLevel.oldest())
            else:
                whole.sink_parquet(sink)


def _write_workbook(frames: Iterator[pl.DataFrame], stream: IO[bytes]) -> None:
    import xlsxwriter  # slow to import, and few commands need it

    zipped = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="sapwood-") as folder, _naming_if_full(folder):
        book = xlsxwriter.Workbook(zipped, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        try:
            _fill_sheet(book, sheet, frames)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for file in (sheet.row_data_fh, sheet.fh):  # xlsxwriter leaves them open after a failure
                with suppress(OSError):
                    file.close()
    stream.write(zipped.getbuffer())


class _InFull(float):
    """xlsxwriter formats a number to 16 digits, which can move a bound past the value that lies on it."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0")


def _fill_sheet(book: Any, sheet: Any, frames: Iterator[pl.DataFrame]) -> None:
    patterns = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    styles = {dtype: book.add_format({"num_format": pattern}) for dtype, pattern in patterns.items()}
    row = 0
    for frame in frames:
        check_writable("sheet.xlsx", row + frame.height)
        if frame.width > XLSX_COLUMNS:
            raise DataError(f"An xlsx sheet holds {XLSX_COLUMNS:,} columns: write .csv or .parquet.")
        if row == 0:
            sheet.set_column(0, frame.width - 1, 19)
            for position, name in enumerate(frame.columns):
                sheet.write_string(0, position, name)
        columns = [_for_workbook(cells) for cells in _flattened(frame)]
        formats = [styles.get(type(cells.dtype)) for cells in columns]
        for values in pl.DataFrame(columns).iter_rows():
            row += 1
            for position, value in enumerate(values):
                if isinstance(value, float) and not math.isfinite(value):
                    sheet.write_string(row, position, str(value))
                elif isinstance(value, str):  # write() would make formulas and links of some text
                    sheet.write_string(row, position, value)
                elif isinstance(value, float):
                    sheet.write_number(row, position, _InFull(value))
                elif value is not None:
                    sheet.write(row, position, value, formats[position])


def _for_workbook(cells: pl.Series) -> pl.Series:
    """The column, as text where a sheet's numbers and dates would change it."""
    if cells.dtype == pl.String and (cells.str.len_chars() > XLSX_CELL_LENGTH).any():
        raise DataError(f"Column {cells.name} has text too long for an xlsx cell: write .csv or .parquet.")
    too_long = cells.dtype.is_integer() and (cells.cast(pl.Float64).abs() >= 1e15).any()
    zoned = isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone is not None
    too_early = cells.dtype in (pl.Date, pl.Datetime) and (cells.dt.year() <= 1900).any()
    return cells.cast(pl.String) if too_long or zoned or too_early else cells
