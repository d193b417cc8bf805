"""Arguments that several commands share."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from sapwood.runtime.errors import SettingError

Flag = Annotated[bool, Parameter(show_default=False)]


@Parameter(name="*", group=Group("Reading the file", sort_key=1))
@dataclass(frozen=True)
class FileFlags:
    """How to read a file that leaves something open.

    Parameters
    ----------
    sheet
        The workbook sheet to read, by name.
    no_header
        The first row is data, not column names.
    header_row
        The row that holds the column names, counted from 1.
    separator
        The character between cells, or `tab`.
    decimal
        The decimal mark of numbers such as 1,234.
    date_format
        The spelling of dates such as 01/02/2024, for example `%d/%m/%Y`.
    missing
        A cell that means "no value", in place of NA, ? and the like. Repeat for several.
    """

    sheet: str | None = None
    no_header: Flag = False
    header_row: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None


def check_destination(out: Path, *inputs: Path) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is one of the inputs."""
    if out.is_char_device() or out.is_fifo():
        return
    if out.is_dir():
        raise SettingError(f"--out names the folder {out}; give the name of a file.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in inputs):
        raise SettingError(f"Writing {out} would replace an input file; choose another --out.")
    folder = out.resolve().parent
    if not folder.is_dir():
        raise SettingError(f"The folder {out.parent} does not exist; create it or choose another --out.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SettingError(f"The folder {folder} is not writable; choose another --out.")
