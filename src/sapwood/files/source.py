"""A file's table before its text is typed, and the options that govern reading it."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from sapwood.runtime.errors import SettingError

_FLAGS = {"header": "--no-header", "as_text": "--categorical"}


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file; `read_table` documents each field."""

    sheet: str | None = None
    header: bool = True
    header_row: int | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: Collection[str] | None = None
    encoding: str | None = None
    keep_empty_rows: bool = False  # for output that must line up with the file's rows
    join_header_rows: bool = True
    fill_merged_cells: bool = True
    strict_spellings: bool = False  # refuse another unit, decimal mark or date order than a model's

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool):
            raise SettingError("header is True or False; header_row takes a row number, counted from 1.")
        if self.header_row is not None and (self.header_row < 1 or not self.header):
            raise SettingError(f"{option('header_row')} counts from 1 and needs a file with a header.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"{option('decimal')} is '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise SettingError(f"{option('separator')} is one character such as ';', not {self.separator!r}.")
        if self.date_format is not None and not any(year in self.date_format for year in ("%Y", "%y", "%F")):
            raise SettingError(
                f"{option('date_format')} is a pattern such as '%d/%m/%Y', not {self.date_format!r}."
            )
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise SettingError(
                    f"{option('encoding')} is a name such as 'mac_roman' or 'cp1251', not {self.encoding!r}."
                ) from None


@dataclass(frozen=True)
class FileTable:
    """Columns as the file holds them: text that is still to be typed, or values that have a type."""

    name: str
    frame: pl.DataFrame
    row_numbers: pl.Series  # as a spreadsheet would show them, for messages
    strings_are_final: bool = False  # in Parquet a string is a string, whatever it looks like
    separator: str | None = None  # of a delimited file
    stored_as_numbers: frozenset[str] = frozenset()  # workbook columns whose 1.234 is no matter of spelling
    keys: Callable[[], Iterable[Iterable[str]]] | None = None  # each row's, where a row is a record

    @cached_property
    def names(self) -> frozenset[str]:
        """For looking a column up: `name in frame` lists all of the frame's columns each time."""
        return frozenset(self.frame.columns)

    @cached_property
    def names_by_folded(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.frame.columns:
            found.setdefault(folded_name(name), []).append(name)
        return found


def folded_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def typed_source(name: str, frame: pl.DataFrame, first_row: int = 0) -> FileTable:
    """Columns that already have their types, as Parquet's do."""
    numbers = pl.int_range(first_row + 1, first_row + frame.height + 1, eager=True)
    return FileTable(name, frame, numbers, strings_are_final=True)


def option(argument: str) -> str:
    """An argument of `read_table` as a message names it, for users of the command and of Python."""
    flag = _FLAGS.get(argument, "--" + argument.replace("_", "-"))
    return f"{flag} ({argument}={'False' if argument == 'header' else ''} in Python)"
