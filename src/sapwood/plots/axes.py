"""The axes of a chart: their ranges, scales and ticks."""

import datetime
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.runtime.errors import shortened

_MAX_TIME_TICKS = 5
# Each unit of NumPy's dates, with its round multiples and how a tick is written.
_TIME_TICKS = (
    ("s", (1, 5, 15, 30), "%H:%M:%S"),
    ("m", (1, 5, 15, 30), "%H:%M"),
    ("h", (1, 3, 6, 12), "%H:%M"),
    ("D", (1, 2, 7, 14), "%d %b"),
    ("M", (1, 2, 3, 6), "%b %Y"),
    ("Y", (1, 2, 5, 10, 20, 50, 100, 500, 2000), "%Y"),
)
_FIRST_MONDAY = 4  # days after 1970-01-01


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    @property
    def texts(self) -> list[str]:
        return [text for _, text in self.ticks]

    def scaled(self, values: Any, start: float, end: float) -> Any:
        """The values in pixels, where `low` is at `start` and `high` at `end`."""
        shares = (np.asarray(values, np.float64) - self.low) / (self.high - self.low or 1)
        return start + shares * (end - start)


def number_axis(label: str, *values: np.ndarray | Sequence[float], as_percent: bool = False) -> Axis:
    """An axis that holds all the finite values, with a few round ticks."""
    finite = np.concatenate([np.ravel(series) for series in values]).astype(np.float64)
    finite = finite[np.isfinite(finite)].clip(-1e300, 1e300)
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    if high - low <= 1e-14 * abs(high) + 1e-300:
        low, high = low - (abs(low) / 10 or 0.1), high + (abs(high) / 10 or 0.1)
    power = math.floor(math.log10((high - low) / 5))
    step = next(size for size in (10.0**power * n for n in (1, 2, 5, 10)) if (high - low) / size <= 5.5)
    low, high = low - (high - low) * 0.03, high + (high - low) * 0.03
    ticks = [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    text = _tick_formatter(max(abs(low), abs(high)), step, as_percent)
    return Axis(label, low, high, [(tick, text(tick)) for tick in ticks])


def whole_axis(label: str, *values: np.ndarray | Sequence[float]) -> Axis:
    """For steps, periods and years, which have no halves and are written in full."""
    axis = number_axis(label, *values)
    return axis._replace(ticks=[(at, f"{at:z.0f}") for at, _ in axis.ticks if at == round(at)])


def time_axis(*seconds: np.ndarray) -> Axis:
    """For seconds since 1970, with ticks on round hours, Mondays, months or years."""
    axis = number_axis("", *seconds)
    ends = np.array([axis.low, axis.high]).astype(np.int64).astype("M8[s]")
    for unit, sizes, pattern in _TIME_TICKS:
        first, last = ends.astype(f"M8[{unit}]").astype(np.int64).tolist()
        if size := next((size for size in sizes if last - first <= size * _MAX_TIME_TICKS), None):
            start = first + 1 + ((_FIRST_MONDAY if unit == "D" else 0) - first - 1) % size
            ticks = np.arange(start, last + 1, size).astype(f"M8[{unit}]").astype("M8[s]")
            texts = [_time_text(tick, pattern) for tick in ticks.tolist()]
            return axis._replace(ticks=list(zip(ticks.astype(np.float64).tolist(), texts, strict=True)))
    return axis._replace(ticks=[])


def _time_text(moment: datetime.datetime | int, pattern: str) -> str:
    if isinstance(moment, int):  # beyond Python's years
        return ""
    text = moment.strftime(pattern)
    return moment.strftime("%d %b") if text == "00:00" else text


def share_axis(label: str) -> Axis:
    return number_axis(label, [0, 1], as_percent=True)


def label_axis(names: Sequence[str], max_letters: int = 18) -> Axis:
    """A line for each name, from the top down."""
    return Axis(
        "",
        max(len(names), 1) - 0.5,
        -0.5,
        [(at, shortened(name, max_letters)) for at, name in enumerate(names)],
    )


def _tick_formatter(largest: float, step: float, as_percent: bool) -> Callable[[float], str]:
    size, suffix = 1.0, ""
    if as_percent:
        size, suffix = 0.01, "%"
    elif not 1e-4 < largest < 1e12:
        figures = max(1, math.floor(math.log10(largest)) - math.floor(math.log10(step)) + 1)
        return lambda tick: f"{tick:.{figures}g}"
    elif largest >= 1e4 and step >= 100:
        size, suffix = (1e6, "M") if largest >= 1e6 and step >= 1e4 else (1e3, "k")
    decimals = max(0, -math.floor(math.log10(step / size) + 1e-9))
    return lambda tick: f"{tick / size:z.{decimals}f}{suffix}" if tick or as_percent else "0"
