"""The files that a path, a folder or a glob stands for."""

import errno
import glob
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from sapwood.files.formats.columnar import is_columnar
from sapwood.files.formats.compression import COMPRESSED_SUFFIXES, TABLE_SUFFIXES, table_suffix
from sapwood.runtime.errors import DataError, listed, warn

Location = str | os.PathLike[str]

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/")  # a path keeps only one of the two slashes
_COPY_SUFFIXES = (*COMPRESSED_SUFFIXES, ".arrow", ".feather", ".ipc")


def files_in(location: Location | Iterable[Location]) -> list[Path]:
    """A folder's or a glob's files in sorted order; a list's in the order given."""
    places = [location] if isinstance(location, str | os.PathLike) else list(location)
    files = [file for place in places for file in _files_at(Path(place))]
    if not files:
        raise DataError(f"No file matches {listed(map(os.fspath, places)) or 'an empty list'}.")
    # Spark and Hive leave a column out of the files, and name folders such as year=2024 for its values.
    keys = Counter(
        part.partition("=")[0]
        for part in {part for file in files for part in file.parent.parts}
        if "=" in part
    )
    if varying := sorted(key for key, count in keys.items() if count > 1):
        warn(
            f"The values of {listed(varying)} in the names of the folders are not read as a column.",
            kind="partition_columns",
            columns=varying,
        )
    return files


def refuse_url(path: Path) -> None:
    if (url := _URL.match(path.as_posix())) and not Path(f"{url[1]}:").exists():
        # The rest of the address is not repeated, since it may hold a password or a token.
        raise DataError(
            f"{url[1]}://... is a URL, and Sapwood reads only local files: download the table, "
            "or in Python read it with polars or pandas and pass the frame."
        )


def _files_at(path: Path) -> list[Path]:
    refuse_url(path)
    if path.is_dir():
        return _in_folder(path)
    if path.exists():
        return [path]
    if not glob.has_magic(str(path)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    matches = [Path(match) for match in sorted(glob.glob(str(path.expanduser()), recursive=True))]
    if not matches:
        raise DataError(f"No file matches {path}.")
    shown = [match for match in matches if _is_shown(match.name) and match.exists()]
    return list(dict.fromkeys(file for match in shown for file in _files_at(match)))


def short_names(files: list[Path]) -> list[str]:
    """What messages call each file: its name, with its folder where names repeat."""
    names = [file.name for file in files]
    return names if len(set(names)) == len(names) else [str(file) for file in files]


def _in_folder(folder: Path) -> list[Path]:
    inside = [Path(name) for name in sorted(glob.glob("**", root_dir=folder, recursive=True))]
    shown = [path for path in inside if all(map(_is_shown, path.parts)) and (folder / path).is_file()]
    tables = [path for path in shown if table_suffix(path) in TABLE_SUFFIXES or is_columnar(folder / path)]
    tables = _without_copies(tables) or [path for path in shown if path.suffix.lower() in COMPRESSED_SUFFIXES]
    if not tables:
        raise DataError(f"The folder {folder} holds no Parquet, Arrow, CSV, TSV, JSON Lines or xlsx file.")
    if others := sorted(set(shown) - set(tables)):
        warn(
            f"Skipped {listed(map(str, others), 3)} in {folder}; name files with a glob to read them.",
            kind="skipped_files",
        )
    return [folder / path for path in tables]


def _without_copies(tables: list[Path]) -> list[Path]:
    """Beside rows.csv, rows.csv.gz and rows.feather hold the same rows again."""
    copies = {path for path in tables if path.suffix.lower() in _COPY_SUFFIXES}
    originals = {name for path in tables if path not in copies for name in (path, path.with_suffix(""))}
    return [path for path in tables if path not in copies or path.with_suffix("") not in originals]


def _is_shown(name: str) -> bool:
    """Programs that write parts leave marks such as _SUCCESS and _metadata beside them."""
    return not name.startswith(("_", "."))
