"""What fastexcel does not tell of an xlsx sheet: its extent, before it is loaded, and its merged cells."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

import polars as pl

Cell = tuple[int, int]  # row and column, from 0

XLSX_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ElementTree.ParseError, KeyError, StopIteration)

_CHUNK_BYTES = 2**22
# A cell that has content: one with only a format closes at once.
_FILLED_CELL = r"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']([A-Za-z]{1,7})(\d{1,10})["'](?:[^<>]*[^<>/])?>\s*<[^/]"""
_MERGED = re.compile(r"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})["']""")


@dataclass
class SheetOutline:
    is_visible: bool = True
    n_filled: int = 0
    height: int = 0
    width: int = 0
    lowest: str = ""  # the names of the outermost cells, such as XFD7
    rightmost: str = ""
    merged: list[tuple[Cell, Cell]] = field(default_factory=list)  # first and last cells


def outline_of(data: bytes, title: str) -> SheetOutline:
    """One pass over a sheet's XML. The outline is blank for other kinds of workbook, such as xls."""
    if not data.startswith(b"PK"):
        return SheetOutline()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {part.lower().replace("\\", "/"): part for part in archive.namelist()}
        if "xl/workbook.xml" not in parts:
            return SheetOutline()
        book = ElementTree.fromstring(archive.read(parts["xl/workbook.xml"]))
        sheet = next(sheet for sheet in book.iterfind(".//{*}sheet") if sheet.get("name") == title)
        key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
        links = ElementTree.fromstring(archive.read(parts["xl/_rels/workbook.xml.rels"]))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key).lower()
        path = target if target.startswith("xl/") else posixpath.normpath(posixpath.join("/xl", target))[1:]
        outline = SheetOutline(is_visible=sheet.get("state", "visible") == "visible")
        for xml in _whole_cells(archive, parts[path]):
            _extend(outline, xml)
        return outline


def _whole_cells(archive: zipfile.ZipFile, part: str) -> Iterator[str]:
    """The XML in chunks that never end between a cell's opening tag and its content."""
    rest = b""
    with archive.open(part) as file:
        while more := file.read(_CHUNK_BYTES):
            chunk = rest + more
            end = max(chunk.rfind(b"</"), chunk.rfind(b"/>")) + 2
            rest = chunk[end:] if end > 1 else b""
            yield chunk[: len(chunk) - len(rest)].decode("latin-1")


def _extend(outline: SheetOutline, xml: str) -> None:
    for left, top, right, bottom in _MERGED.findall(xml):
        outline.merged.append(((int(top) - 1, _column(left)), (int(bottom) - 1, _column(right))))
    tags = pl.Series([xml]).str.extract_all(_FILLED_CELL).explode().drop_nulls()
    if tags.is_empty():
        return
    letters, digits = tags.str.extract_groups(_FILLED_CELL).struct.unnest()
    outline.n_filled += len(tags)
    lowest = digits.cast(pl.Int64).arg_max() or 0
    if int(digits[lowest]) > outline.height:
        outline.height, outline.lowest = int(digits[lowest]), letters[lowest] + digits[lowest]
    rightmost = max(letters.unique(), key=_column)
    if _column(rightmost) >= outline.width:
        outline.width = _column(rightmost) + 1
        outline.rightmost = rightmost + digits.filter(letters == rightmost)[0]


def _column(letters: str) -> int:
    return sum(26**place * (ord(letter) - 64) for place, letter in enumerate(letters.upper()[::-1])) - 1
