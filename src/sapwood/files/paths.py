"""The files that a path, a folder or a glob stands for."""

import errno
import glob
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from sapwood.runtime.errors import DataError, listed, warn

Location = str | os.PathLike[str]

_SUFFIXES = (".parquet", ".parq", ".pq", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")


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


def _files_at(path: Path) -> list[Path]:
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


def is_columnar(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once, and only whole
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".parquet" or file.read(5) == b"PAR1\x15"


def short_names(files: list[Path]) -> list[str]:
    """What messages call each file: its name, with its folder where names repeat."""
    names = [file.name for file in files]
    return names if len(set(names)) == len(names) else [str(file) for file in files]


def _in_folder(folder: Path) -> list[Path]:
    inside = [Path(name) for name in sorted(glob.glob("**", root_dir=folder, recursive=True))]
    shown = [path for path in inside if all(map(_is_shown, path.parts)) and (folder / path).is_file()]
    tables = [path for path in shown if path.suffix.lower() in _SUFFIXES or is_columnar(folder / path)]
    if not tables:
        raise DataError(f"The folder {folder} holds no Parquet, CSV, TSV, JSON Lines or xlsx file.")
    if others := sorted(set(shown) - set(tables)):
        warn(
            f"Skipped {listed(map(str, others), 3)} in {folder}; name files with a glob to read them.",
            kind="skipped_files",
        )
    return [folder / path for path in tables]


def _is_shown(name: str) -> bool:
    """Programs that write parts leave marks such as _SUCCESS and _metadata beside them."""
    return not name.startswith(("_", "."))
