"""Refusing, before any work is done, an output file that cannot or should not be written."""

import os
from collections.abc import Mapping
from pathlib import Path

from sapwood.runtime.errors import SettingError
from sapwood.workflow.frontend import option


def check_destinations(outputs: Mapping[str, object], *inputs: Path) -> None:
    """`outputs` has a path or None for each keyword. No two may be one file, and none an input."""
    keywords: dict[Path, str] = {}
    for keyword, path in outputs.items():
        if path is None:
            continue
        if not isinstance(path, str | os.PathLike):
            raise SettingError(f"{option(keyword)} takes the path of a file, not {path!r}.")
        _check(Path(path), keyword, inputs)
        if (other := keywords.setdefault(Path(path).resolve(), keyword)) != keyword:
            both = f"{option(other)} and {option(keyword)}"
            raise SettingError(f"{both} both name {path}; give each a file of its own.")


def _check(out: Path, keyword: str, inputs: tuple[Path, ...]) -> None:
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
