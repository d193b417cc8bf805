"""Opening a file of any supported format."""

import functools
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from sapwood.files.cells.columns import ColumnReader, Expected
from sapwood.files.cells.text import trimmed
from sapwood.files.formats.columnar import is_columnar_start, read_whole
from sapwood.files.formats.compression import ZIP_START, Content, unpacked
from sapwood.files.formats.delimited import DelimitedReader
from sapwood.files.formats.text import blocks_of_lines, decode
from sapwood.files.formats.unsupported import refuse_unsupported
from sapwood.files.paths import refuse_url
from sapwood.files.source import FileTable, ReadOptions, folded_name, option, typed_source
from sapwood.runtime.errors import DataError, SettingError, listed, suggestion
from sapwood.runtime.forks import require_polars

BLOCK_BYTES = 2**25

_START_BYTES = 2**17
_UTF_16_STARTS = (b"\xff\xfe", b"\xfe\xff")
_WORKBOOK_STARTS = (ZIP_START, b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_STRING_OR_NON_FINITE = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity)')


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header: bool = True,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    missing: Collection[str] | None = None,
    as_text: Collection[str] = (),
    encoding: str | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet, Arrow, xlsx or JSON Lines file into typed columns. It may be compressed.

    The separator, header row and the spelling of numbers and dates are found from the file.
    The arguments are for files that leave one of them open, and the error then names the one to pass.

    Parameters
    ----------
    path : str or path
    sheet : str, optional
        The name of the workbook sheet to read, where several hold tables.
    header : bool, default True
        False if no row holds the names; the columns are then `column_1`, `column_2`, ...
    header_row : int, optional
        The row that holds the names, counted from 1 as a spreadsheet does. Every row below it is data.
    separator : str, optional
        The character between cells. Commas, semicolons, tabs, bars and spaces are found without it.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as 1,234.
    date_format : str, optional
        A strftime pattern such as "%d/%m/%Y", for dates such as 01/02/2024 or in an unusual spelling.
    missing : list of str, optional
        The cells that mean "no value", in place of the usual `NA`, `?`, `null` and so on.
    as_text : list of str, optional
        Columns to leave as text, whatever they look like.
    encoding : str, optional
        The encoding of a text file that is not in UTF-8, UTF-16 or Windows-1252, such as "mac_roman".

    Returns
    -------
    polars.DataFrame
    """
    markers = [missing] if isinstance(missing, str) else missing
    options = ReadOptions(sheet, header, header_row, separator, decimal, date_format, markers, encoding)
    source = open_table(path, options)
    wanted = [as_text] if isinstance(as_text, str) else as_text
    expected = {require_column(source, name): Expected("string") for name in wanted}
    reader = ColumnReader(source, options)
    return pl.DataFrame([reader.read(name, expected.get(name)) for name in source.frame.columns])


def open_table(path: str | os.PathLike[str], options: ReadOptions) -> FileTable:
    """The table in a file, untyped. The content decides the format, since extensions often mislead."""
    require_polars("Reading a file")
    refuse_url(Path(path))
    with unpacked(Path(path)) as content:
        refuse_unsupported(content.start(_START_BYTES), content.name)
        return _read_whole(content, options)


def open_in_blocks(path: Path, options: ReadOptions, max_bytes: int = BLOCK_BYTES) -> Iterator[FileTable]:
    """`open_table`, but delimited text comes a block of lines at a time."""
    require_polars("Reading a file")
    with unpacked(path) as content:
        refuse_unsupported(start := content.start(_START_BYTES), content.name)
        if not _can_be_cut(start, content.suffix, options):
            yield _read_whole(content, options)
            return
        blocks = blocks_of_lines(content.stream, min(BLOCK_BYTES, max_bytes), content.name)
        texts = ((decode(block, content.name, options.encoding), is_last) for block, is_last in blocks)
        yield from DelimitedReader(content.name, options).read(texts)


def _read_whole(content: Content, options: ReadOptions) -> FileTable:
    name, data, suffix = content.name, content.whole(), content.suffix
    if data.startswith(_WORKBOOK_STARTS):
        from sapwood.files.formats.workbook import read_workbook  # fastexcel is slow to import

        return read_workbook(data, name, options)
    if options.sheet is not None:
        raise SettingError(f"{name} is not a workbook, so {option('sheet')} does not apply.")
    if is_columnar_start(data, suffix):
        return typed_source(name, read_whole(data, name))
    text = decode(data, name, options.encoding)
    if not text or text.isspace():
        raise DataError(f"{name} is empty.")
    if _is_json(suffix, text):
        return _read_json(text, name)
    [source] = DelimitedReader(name, options).read([(text, True)])
    return source


def _can_be_cut(start: bytes, suffix: str, options: ReadOptions) -> bool:
    if options.encoding is not None and b"\n".decode(options.encoding, "replace") != "\n":
        return False
    if options.sheet is not None or is_columnar_start(start, suffix):
        return False
    if start.startswith((*_WORKBOOK_STARTS, *_UTF_16_STARTS)) or b"\0" in start[:4096]:
        return False
    text = start.decode("utf-8-sig", "replace")
    return bool(text.strip()) and not _is_json(suffix, text)


def match_column(source: FileTable, wanted: str, taken: Collection[str] = ()) -> str | None:
    """The file's name for a column: the same, or the only one that differs just in case and spacing."""
    if wanted in source.names:
        return wanted
    matches = [name for name in source.names_by_folded.get(folded_name(wanted), ()) if name not in taken]
    return matches[0] if len(matches) == 1 else None


def require_column(source: FileTable, wanted: str) -> str:
    name = match_column(source, wanted)
    if name is None:
        names = source.frame.columns
        hint = suggestion(wanted, names) or f"; it has {listed(name[:60] for name in names)}"
        raise DataError(f"{source.name} has no column {wanted!r}{hint}.")
    return name


def _is_json(suffix: str, text: str) -> bool:
    return suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(text) is not None


def _read_json(text: str, name: str) -> FileTable:
    if "NaN" in text or "Infinity" in text:  # Python writes these bare, though JSON has no such words
        spelled = {"NaN": "null", "Infinity": '"inf"', "-Infinity": '"-inf"'}
        text = _STRING_OR_NON_FINITE.sub(lambda match: spelled.get(match[1], match[0]), text)
    is_array = text.lstrip().startswith("[")
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(text.encode(), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        line = None if is_array else _first_bad_line(text)
        if line:
            raise DataError(f"Line {line:,} of {name} is not one JSON object, as JSON Lines needs.") from None
        raise DataError(f"{name} does not hold JSON objects whose values make a table.") from None
    names, frame.columns = frame.columns, list(map(str, range(frame.width)))  # polars takes ^a$ for a pattern
    frame = frame.with_columns(trimmed(pl.col(pl.String)))
    frame.columns = names
    row_numbers = pl.int_range(1, frame.height + 1, eager=True)
    return FileTable(name, frame, row_numbers, keys=functools.partial(_records, text, is_array))


def _records(text: str, is_array: bool) -> Iterator[dict[str, object]]:
    """A frame no longer tells a key that was left out from one that was null."""
    records = json.loads(text) if is_array else map(json.loads, filter(str.strip, text.split("\n")))
    return (record or {} for record in records)


def _first_bad_line(text: str) -> int | None:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip() and not isinstance(json.loads(line), dict):
                return number
        except (ValueError, RecursionError):
            return number
    return None
