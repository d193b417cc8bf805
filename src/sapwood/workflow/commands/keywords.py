"""The types and the checks of keywords that several commands take."""

import datetime
import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sapwood.runtime.errors import SettingError
from sapwood.workflow.clusters import MAX_WORKERS
from sapwood.workflow.frontend import option

ColumnNames = str | Sequence[str] | None
Span = str | float | datetime.timedelta | None
MetricName = str | Callable[..., Any] | None
ClassLabel = str | int | float | bool | None
CellValue = str | int | float | None
FoldCount = int | str | None
OptionalPath = str | os.PathLike[str] | None

MAX_REASONS, MAX_FOLDS = 100, 100
_RANGES = {
    "seed": (numbers.Integral, -1, 2**32, "a whole number from 0 to 2**32 - 1"),
    "workers": (numbers.Integral, 0, MAX_WORKERS + 1, f"a whole number from 1 to {MAX_WORKERS}"),
    "time_limit": (numbers.Real, 0, math.inf, "a number of seconds above 0"),
    "interval": (numbers.Real, 0, 1, "a share between 0 and 1, such as 0.9 for 90%"),
    "reasons": (numbers.Integral, 0, MAX_REASONS + 1, f"a whole number from 1 to {MAX_REASONS}"),
    "timeout": (numbers.Real, 0, math.inf, "a number of seconds above 0"),
}


def check_ranges(keywords: Mapping[str, Any]) -> None:
    for name, (kind, above, below, allowed) in _RANGES.items():
        value: Any = keywords.get(name)
        if name not in keywords or (value is None and name not in ("seed", "timeout")):
            continue
        is_number = issubclass(type(value), kind) and not isinstance(value, bool)
        if not (is_number and above < value and (value < below or below == math.inf)):
            raise SettingError(f"{name} must be {allowed}, not {value!r}.")


def read_fold_count(cv: Any) -> int | None:
    """From a whole number, or from its digits, as a command gives it."""
    count = int(cv) if isinstance(cv, str) and cv.isdecimal() else cv
    if count is not None and not (isinstance(count, numbers.Integral) and 2 <= int(count) <= MAX_FOLDS):
        raise SettingError(
            f"{option('cv')} is a number of folds from 2 to {MAX_FOLDS}, not {cv!r}; "
            f"`train` also takes {option('cv', 'holdout')}, for one split."
        )
    return None if count is None else int(count)


def check_column_names(keywords: Mapping[str, Any]) -> None:
    from sapwood.data.roles import ROLES

    check_one_column_each(keywords, ["target", *ROLES])


def check_one_column_each(keywords: Mapping[str, Any], names: Iterable[str]) -> None:
    for name in names:
        if _is_several(value := keywords.get(name)):
            raise SettingError(
                f"{option(name)} takes the name of one column of the table, not a {type(value).__name__}. "
                "An estimator's own methods take values, or several targets."
            )


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def as_names(names: Any) -> list[str]:
    return [] if names is None else list(map(str, names if _is_several(names) else [names]))


def split_names(names: Any, known: Collection[str]) -> list[str]:
    """`as_names`, in which commas separate names, unless a `known` column is named with them."""
    return [
        name for item in as_names(names) for name in ([item] if item in known else item.split(",")) if name
    ]


def table_name(data: Any, files: list[Path]) -> str | None:
    """What a report calls the table; None for a frame."""
    if isinstance(data, str | os.PathLike):
        return Path(data).name
    return files[0].name + " and the rest" * (len(files) > 1) if files else None
