"""Checks of single arguments, each with an error that names the argument and what it allows."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from sapwood.runtime.errors import SettingError, listed
from sapwood.runtime.limits import MAX_SEASON, MAX_SEASONS

Option = TypeVar("Option")

_MAX_DRAWS = 10**8

# (Our argument, our value): the peers' spellings of that value.
PEER_VALUES: dict[tuple[str, str | None], tuple[Any, ...]] = {
    ("max_depth", None): (-1, 0),
    ("max_leaf_nodes", None): (-1, 0),
    ("loss", "log_loss"): (
        *("binary", "binary:logistic", "Logloss"),
        *("multiclass", "multi:softmax", "multi:softprob", "MultiClass"),
    ),
    ("loss", "squared_error"): ("l2", "mse", "regression", "reg:squarederror", "RMSE"),
    ("loss", "absolute_error"): ("l1", "mae", "regression_l1", "reg:absoluteerror", "MAE"),
    ("loss", "quantile"): ("reg:quantileerror", "Quantile"),
    ("loss", "poisson"): ("count:poisson", "Poisson"),
    ("loss", "lambdarank"): ("rank:ndcg", "LambdaMart"),
    ("loss", "cox"): ("survival:cox", "Cox", "coxph"),
    ("loss", "aft"): ("survival:aft", "SurvivalAft"),
    ("loss", "gamma"): ("reg:gamma",),
    ("loss", "tweedie"): ("reg:tweedie", "Tweedie"),
}


def value_hint(name: str, value: Any) -> str:
    """A sentence to append to the error for a bad value, or "" if it is not a peer's spelling."""
    for (argument, ours), theirs in PEER_VALUES.items():
        if argument == name and type(value) in (int, str) and value in theirs:
            return f" Sapwood writes that as {name}={ours!r}."
    return ""


def whole(name: str, value: Any, minimum: int, maximum: int | None = None) -> int:
    if (
        isinstance(value, numbers.Integral)
        and not isinstance(value, bool)
        and minimum <= int(value) <= (maximum or math.inf)
    ):
        return int(value)
    allowed = f"from {minimum} up" if maximum is None else f"from {minimum} to {maximum:,}"
    raise SettingError(f"{name} must be a whole number {allowed}, not {value!r}.{value_hint(name, value)}")


def real(name: str, value: Any, interval: str) -> float:
    """A number within an interval written as "(0, 1]" or "[0, inf)"."""
    low, high = map(float, interval[1:-1].split(","))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if (
            low < number < high
            or (number, interval[0]) == (low, "[")
            or (number, interval[-1]) == (high, "]")
        ):
            return number
    raise SettingError(f"{name} must be a number in {interval}, not {value!r}.")


def one_of(name: str, value: Any, options: Collection[Option]) -> Option:
    for option in options:
        if isinstance(value, str | int | np.bool_ | None) and value == option:
            return option
    raise SettingError(
        f"{name} must be one of {listed(options, 20)}, not {value!r}.{value_hint(name, value)}"
    )


def flag(name: str, value: Any) -> bool:
    return one_of(name, value, (True, False))


def row_count(name: str, value: Any, n_rows: int, minimum: int = 1) -> int:
    """A number of rows, given as such or as a share of `n_rows`."""
    if isinstance(value, float | np.floating):
        return max(minimum, math.ceil(real(name, value, "(0, 1]") * n_rows))
    return min(whole(name, value, minimum), 2**40)


def feature_count(name: str, value: Any, n_features: int) -> int:
    """A number of features, given as such, as a share, as "sqrt" or "log2", or as None for all."""
    if value is None or isinstance(value, str):
        rule = one_of(name, value, (None, "sqrt", "log2"))
        count = (
            n_features if rule is None else int({"sqrt": math.sqrt, "log2": math.log2}[rule](n_features or 1))
        )
    elif isinstance(value, float | np.floating):
        count = int(real(name, value, "(0, 1]") * n_features)
    else:
        count = whole(name, value, 1)
    return min(max(count, 1), n_features)


def row_draws(name: str, value: Any, n_rows: int, replaces: bool) -> int:
    """A bag's number of rows, given as such or as a share. With replacement it may exceed `n_rows`."""
    if isinstance(value, float | np.floating):
        return max(int(real(name, value, "(0, 100]" if replaces else "(0, 1]") * n_rows), 1)
    return whole(name, value, 1, max(n_rows, _MAX_DRAWS) if replaces else n_rows)


def column_draws(name: str, value: Any, n_columns: int) -> int:
    return row_draws(name, value, n_columns, replaces=False)


def cost_or_cv(name: str, value: Any) -> float | str:
    return one_of(name, value, ["cv"]) if isinstance(value, str) else real(name, value, "[0, inf)")


def frequency(name: str, value: Any) -> str | int:
    from sapwood.forecast.series.times.spacing import named_frequency

    given = getattr(value, "freqstr", value)  # one of pandas' offsets
    given = int(given) if isinstance(given, np.integer) else given
    if not isinstance(given, str | int) or named_frequency(given) is None:
        raise SettingError(
            f"{name} must be a word or a pandas alias, such as 'hour', 'D', 'B', 'week', 'MS', 'quarter', "
            f"'year' or '15min', or the step between whole-number periods, not {value!r}."
        )
    return given


def seasons(name: str, value: Any) -> tuple[int, ...]:
    """Rising lengths. A length of 1 is no season."""
    lengths = value if isinstance(value, list | tuple) else [value]
    if len(lengths) > MAX_SEASONS:
        raise SettingError(f"{name} lists at most {MAX_SEASONS} lengths, not {len(lengths):,}.")
    return tuple(sorted({whole(name, length, 1, MAX_SEASON) for length in lengths} - {1}))


def layers(name: str, value: Any, max_layers: int, max_width: int) -> tuple[int, ...]:
    widths = [value] if isinstance(value, int | np.integer) else value
    if not isinstance(widths, list | tuple) or len(widths) > max_layers:
        raise SettingError(f"{name} must list up to {max_layers} widths, such as (128, 64), not {value!r}.")
    return tuple(whole(f"Each width in {name}", width, 1, max_width) for width in widths)
