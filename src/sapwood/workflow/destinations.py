"""Refusing, before any work is done, an output file that cannot or should not be written.

A command replaces only an earlier result of the same kind, unless it is forced. Even then it replaces
none of its inputs, and no workbook of several sheets.
"""

import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from sapwood.runtime.errors import SettingError
from sapwood.workflow.frontend import option
from sapwood.workflow.result_kinds import ResultKind

_NOT_MODELS = (".csv", ".tsv", ".xlsx", ".parquet", ".arrow", ".feather", ".jsonl", ".html")


def check_destinations(outputs: Mapping[str, tuple[object, ResultKind]], *inputs: Path, force: bool) -> None:
    """`outputs` has, for each keyword, a path or None, and the kind of result that goes there."""
    keywords: dict[Path, str] = {}
    for keyword, (path, kind) in outputs.items():
        if path is None:
            continue
        if not isinstance(path, str | os.PathLike):
            raise SettingError(f"{option(keyword)} takes the path of a file, not {path!r}.")
        out = Path(path)
        _check_writable(out, keyword, inputs)
        if (other := keywords.setdefault(out.resolve(), keyword)) != keyword:
            both = f"{option(other)} and {option(keyword)}"
            raise SettingError(f"{both} both name {path}; give each a file of its own.")
        if out.is_file() and out.stat().st_size:
            _check_replaceable(out, keyword, kind, force)


def check_model_name(keyword: str, path: str | os.PathLike[str] | None) -> None:
    if path is not None and Path(path).suffix.lower() in _NOT_MODELS:
        raise SettingError(f"{option(keyword)} is where the model goes, so name a .sapwood file, not {path}.")


def _check_writable(out: Path, keyword: str, inputs: tuple[Path, ...]) -> None:
    flag = option(keyword)
    if out.is_char_device() or out.is_fifo():
        return
    if out.is_dir():
        raise SettingError(f"{flag} names the folder {out}; give the name of a file.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in inputs):
        raise SettingError(f"Writing {out} would replace an input file; choose another {flag}.")
    if keyword == "report" and out.suffix.lower() not in ("", ".html", ".htm"):
        raise SettingError(f"{flag} writes a web page, so name an .html file, not {out}.")
    folder = out.resolve().parent
    if not folder.is_dir():
        raise SettingError(f"The folder {out.parent} does not exist; create it or choose another {flag}.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SettingError(f"The folder {folder} is not writable; choose another {flag}.")


def _check_replaceable(out: Path, keyword: str, kind: ResultKind, force: bool) -> None:
    if (n_sheets := _count_sheets(out)) > 1:
        raise SettingError(
            f"{out} is a workbook of {n_sheets:,} sheets, which writing it would lose; "
            f"choose another {option(keyword)}."
        )
    if not (force or _holds(out, kind)):
        raise SettingError(
            f"{out} exists, and is not {kind.noun}; choose another {option(keyword)}, "
            f"or replace it with {option('force', True)}."
        )


def _holds(path: Path, kind: ResultKind) -> bool:
    try:
        return kind.is_in(path)
    except Exception:  # the file may be anything at all, and each reader fails in its own way
        return False


def _count_sheets(path: Path) -> int:
    """Of an xlsx or xlsb workbook, with hidden sheets and charts; 0 for any other file."""
    try:
        with zipfile.ZipFile(path) as book:
            return sum(bool(re.fullmatch(r"xl/\w*sheets/[^/]+", part)) for part in book.namelist())
    except (zipfile.BadZipFile, OSError):
        return 0
