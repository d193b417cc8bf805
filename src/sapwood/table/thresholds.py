"""A threshold as the shortest text that still separates the training values on either side of it."""

import datetime
import decimal
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction

import numpy as np

from sapwood.table.columns import NANOSECONDS
from sapwood.table.dates import DAY, zone_offsets
from sapwood.table.schema import Schema

_SECONDS_IN = {"D": Fraction(DAY), "m": Fraction(60), "s": Fraction(1)} | {
    unit: Fraction(1, 1000**power) for power, unit in enumerate(("ms", "us", "ns"), 1)
}


def threshold_text(schema: Schema, feature: int, threshold: float, below: float, above: float) -> str:
    """Text for a value from `below` up to but not including `above`, and near `threshold`."""
    if not math.isfinite(threshold):
        return str(threshold)
    if not -math.inf < below <= threshold < above < math.inf:
        below, above = threshold, math.nextafter(threshold, math.inf)
    column, plain = (
        schema.columns[schema.features[feature].column],
        schema.features[feature].operation == "value",
    )
    origin = column.origin if plain else 0
    exact = Fraction(threshold) + origin

    def separates(value: Fraction) -> bool:
        return abs(value) < 2**1023 and below <= float(value - origin) < above

    if plain and column.kind == "date":
        return _date_text(exact, column.zone, separates)
    largest = Decimal(max(abs(below), abs(threshold)) + abs(origin)).adjusted() + 1
    steps = (Fraction(10) ** power for power in range(largest, largest - 40, -1))
    number = _number_text(_roundest(exact, steps, Fraction(0), separates)[0])
    return f"{number} s" if plain and column.dtype == "duration" else number


def _roundest(
    exact: Fraction, steps: Iterable[Fraction], shift: Fraction, separates: Callable[[Fraction], bool]
) -> tuple[Fraction, Fraction]:
    """The first multiple of a step (less `shift`) that is next to `exact` and separates, and its step."""
    for step in steps:
        floor = (exact + shift) // step * step - shift
        for value in sorted((floor, floor + step), key=lambda value: abs(value - exact)):
            if separates(value):
                return value, step
    return exact, step


def _number_text(value: Fraction) -> str:
    context = decimal.Context(prec=60)
    number = context.divide(Decimal(value.numerator), Decimal(value.denominator)).normalize(context)
    return f"{number:f}" if -6 <= number.adjusted() <= 20 else f"{number:e}"


def _date_text(exact: Fraction, zone: str | None, separates: Callable[[Fraction], bool]) -> str:
    offset = int(zone_offsets(np.array([math.floor(exact)]), zone)[0])
    value, step = _roundest(exact, _SECONDS_IN.values(), Fraction(offset), separates)
    if int(zone_offsets(np.array([math.floor(value)]), zone)[0]) != offset:  # the clocks changed in between
        offset, step = int(zone_offsets(np.array([math.floor(value)]), zone)[0]), min(step, Fraction(1))
    seconds, fraction = divmod(value + offset, 1)
    text = str(
        np.datetime64(seconds, "s").astype("M8[D]" if step == DAY else "M8[m]" if step == 60 else "M8[s]")
    )
    if fraction:
        text += f".{math.floor(fraction * NANOSECONDS):09d}".rstrip("0")
    if zone is not None and step < DAY:
        text += " " + str(datetime.timezone(datetime.timedelta(seconds=offset)))
    return text.replace("T", " ", 1) if step < DAY else text
