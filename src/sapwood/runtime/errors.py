"""The errors and the warnings that Sapwood raises on purpose."""

import contextlib
import difflib
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

# A context manager's frames stand between Sapwood's own.
_OWN_FILES = (str(Path(__file__).parents[1]) + os.sep, contextlib.__file__)


class SapwoodError(ValueError):
    """A fault in what the user gave; the message names the cause."""


class DataError(SapwoodError):
    """A table, a file of rows, a target or weights that cannot be used."""


class SettingError(SapwoodError):
    """An argument outside its allowed values."""


class ExportError(SapwoodError):
    """The model holds something that SQL or ONNX cannot."""


class ConversionError(SapwoodError):
    """Another library's model, or a file, that Sapwood cannot convert."""


class ModelFileError(SapwoodError):
    """A model file that cannot be opened."""


class ForeignModelError(ModelFileError):
    """The file is not a Sapwood model."""


class DamagedModelError(ModelFileError):
    """The file is a Sapwood model, but cut short, altered or inconsistent."""


class NewerModelError(ModelFileError):
    """The file was written by a later release."""


class SapwoodWarning(UserWarning):
    """The work went on, but the user should know something about the input."""

    kind = "other"  # what was found, such as "unreadable_cells", whatever the wording
    columns: tuple[str, ...] = ()  # where it was found


class SchemaWarning(SapwoodWarning):
    """A column was set aside, or the type that it was given may not be the one meant."""


class UnseenCategoryWarning(SapwoodWarning):
    """New rows hold a category that training never saw."""


class LeakageWarning(SapwoodWarning):
    """The rows may give away the target, so that held-out scores flatter the model."""


class RowOrderWarning(SapwoodWarning):
    """Two pandas arguments share most of an index, in different orders; rows are paired by position."""


def warn(
    message: str,
    category: type[Warning] = SapwoodWarning,
    *,
    kind: str,
    columns: Iterable[str] = (),
) -> None:
    """Issue a warning that points at the user's own line. `columns` are any that it is about."""
    warning = category(message)
    if isinstance(warning, SapwoodWarning):
        warning.kind, warning.columns = kind, tuple(columns)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_OWN_FILES):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def unwarned() -> contextlib.AbstractContextManager[None]:
    """For work on rows that the user is warned about elsewhere."""
    return warnings.catch_warnings(action="ignore", category=SapwoodWarning)


def folded(word: object) -> str:
    """Text without its letter case and spaces, in which slips are commonest."""
    return "".join(str(word).split()).casefold()


def nearest(word: object, candidates: Iterable[object]) -> object | None:
    """The candidate that `word` most plausibly misspells, in the candidate's own type."""
    by_key, key = {folded(candidate): candidate for candidate in candidates}, folded(word)
    matches = [key] if key in by_key else difflib.get_close_matches(key[:100], list(by_key)[:5000], n=1)
    return by_key[matches[0]] if matches else None


def suggestion(word: object, candidates: Iterable[object]) -> str:
    """Text such as " (did you mean 'age'?)", or nothing where no candidate is near."""
    match = nearest(word, candidates)
    if match is None:
        return ""
    other_type = isinstance(match, str) != isinstance(word, str)
    return f" (did you mean {match!r}" + (f", of type {type(match).__name__}?)" if other_type else "?)")


def counted(count: int, noun: str) -> str:
    """Text such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Quoted names joined by commas, cut short after `limit`."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def shortened(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
