"""The types and the checks of keywords that several commands take."""

import datetime
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sapwood.runtime.errors import SettingError
from sapwood.workflow.clusters import MAX_WORKERS
from sapwood.workflow.frontend import option

ColumnNames = str | Sequence[str] | None
Span = str | float | datetime.timedelta | None
MetricName = str | Callable[..., Any] | None
ClassLabel = str | int | float | bool | None
OptionalPath = str | os.PathLike[str] | None

_RANGES = {
    "seed": (numbers.Integral, -1, 2**32, "a whole number from 0 to 2**32 - 1"),
    "workers": (numbers.Integral, 0, MAX_WORKERS + 1, f"a whole number from 1 to {MAX_WORKERS}"),
    "time_limit": (numbers.Real, 0, math.inf, "a number of seconds above 0"),
    "timeout": (numbers.Real, 0, math.inf, "a number of seconds above 0"),
}


def check_ranges(keywords: Mapping[str, Any]) -> None:
    for name, (kind, above, below, allowed) in _RANGES.items():
        value: Any = keywords[name]
        if value is None and name in ("workers", "time_limit"):
            continue
        if not (issubclass(type(value), kind) and above < value and (value < below or below == math.inf)):
            raise SettingError(f"{name} must be {allowed}, not {value!r}.")


def check_column_names(keywords: Mapping[str, Any]) -> None:
    from sapwood.data.roles import ROLES

    for name in ("target", *ROLES):
        if _is_several(value := keywords.get(name)):
            raise SettingError(
                f"{option(name)} takes the name of one column of the table, not a {type(value).__name__}. "
                "An estimator's own fit takes values, or several targets."
            )


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def as_names(names: Any) -> list[str]:
    return [] if names is None else list(map(str, names if _is_several(names) else [names]))


def table_name(data: Any, files: list[Path]) -> str | None:
    """What a report calls the table; None for a frame."""
    if isinstance(data, str | os.PathLike):
        return Path(data).name
    return files[0].name + " and the rest" * (len(files) > 1) if files else None
