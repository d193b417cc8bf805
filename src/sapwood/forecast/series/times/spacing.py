"""Finding the frequency from how the times of each series are spaced, or reading a given one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.forecast.series.times.frequency import (
    DAY,
    FIRST_MONDAY,
    FIRST_WEEKDAY,
    HOUR,
    LAST_DAY,
    LAST_WEEKDAY,
    MINUTE,
    MONDAY,
    N_MONTH_SLOTS,
    SECOND,
    WEEK,
    Frequency,
    day_of_month,
)

# A frequency that this share of the steps keep to is the table's, and the other steps lead to stray times.
# It is above the two thirds of Monday, Wednesday and Friday that are two days apart.
_MOST = 0.8
# Closed hours or days are believed once this many days or weeks show them, with this share of the rest open.
_MIN_CYCLES, _MIN_OPEN_SHARE = 1.5, 0.6
_SHORTEST_MONTH = 26 * DAY  # between two months' last trading days
_ANY_HOUR, _ANY_DAY = DAY - 1, 31 * DAY

_SPELLINGS = {
    Frequency("microsecond", SECOND): "s sec second",
    Frequency("microsecond", MINUTE): "t min minute",
    Frequency("microsecond", HOUR): "h hour hourly",
    Frequency("day"): "d day daily",
    Frequency("day", slots=(0, 1, 2, 3, 4)): "b businessday weekday",
    Frequency("day", 7): "w week weekly",
    Frequency("month"): "m ms me bm bms bme month monthly",
    Frequency("month", 3): "q qs qe bq bqs bqe quarter quarterly",
    Frequency("month", 12): "y ys ye a as by bys bye year yearly annual",
}
_NAMED = {word: frequency for frequency, words in _SPELLINGS.items() for word in words.split()}


class Steps(NamedTuple):
    """The distinct pairs of different times that follow one another in a series, and how often each does."""

    earlier: np.ndarray
    later: np.ndarray
    counts: np.ndarray

    def share(self, holds: np.ndarray) -> float:
        return float(self.counts[holds].sum() / self.counts.sum()) if len(holds) else 1.0

    def keep_to(self, frequency: Frequency) -> np.ndarray:
        are_apart = frequency.periods(self.later) > frequency.periods(self.earlier)
        fit = frequency.fits(self.later, self.earlier) & frequency.fits(self.earlier, self.earlier)
        return np.asarray(are_apart & fit)

    def commonest(self, sizes: np.ndarray) -> int:
        distinct, positions = np.unique(sizes, return_inverse=True)
        return int(distinct[np.bincount(positions, self.counts).argmax()])

    def stride(self, sizes: np.ndarray) -> int:
        """The commonest size if most are multiples of it, or else the greatest that divides all."""
        usual = max(self.commonest(sizes), 1)
        return usual if self.share(sizes % usual == 0) >= _MOST else max(int(np.gcd.reduce(sizes)), 1)


def named_frequency(given: str | int | None) -> Frequency | None:
    """From a word or a pandas alias, if it is one. The times themselves say where in a period they lie."""
    found = re.fullmatch(r"([1-9]\d{0,8})?([a-zA-Z]*)(-[a-zA-Z]{3})?", re.sub(r"[ _]", "", str(given)))
    multiple, word = (int(found[1] or 1), found[2]) if found else (1, "?")
    if found and found[1] and not word:
        return Frequency("number", multiple)
    if word == "ms":
        return Frequency("microsecond", multiple * 1000)
    named = _NAMED.get(word.lower()) or _NAMED.get(word.lower().removesuffix("s"))
    if named is None or (named.slots and multiple > 1) or multiple * named.length > 1000 * 365 * DAY:
        return None
    return replace(named, stride=multiple * named.stride)


def fitted_frequency(named: Frequency, steps: Steps) -> Frequency:
    """The strictest form of a given frequency that all steps keep to; failing that, it bins the times."""
    binned = replace(named, is_binned=True)
    return next((form for form in _forms(named, steps) if steps.keep_to(form).all()), binned)


def found_frequency(steps: Steps, *, are_numbers: bool) -> Frequency:
    """The frequency that all steps keep to or, if there is none, most."""
    sizes = steps.later - steps.earlier
    if are_numbers:
        return Frequency("number", steps.stride(sizes))
    exact = Frequency("microsecond", steps.stride(sizes))
    usual = steps.commonest(sizes)
    is_odd_length = (
        exact.stride == usual and HOUR < usual % DAY < DAY - HOUR and steps.share(sizes == usual) > 0.5
    )
    if is_odd_length or steps.share(sizes > DAY / 2) < _MOST:
        return _with_closed_periods(exact, steps)
    candidates = list(_calendar_frequencies(steps))
    shares = [steps.share(steps.keep_to(candidate)) for candidate in candidates]
    best = next((at for at, share in enumerate(shares) if share >= _MOST), int(np.argmax(shares)))
    # Where a looser form of the same frequency takes all the times, none of them is a stray.
    chosen = candidates[best]
    for candidate, share in zip(candidates, shares, strict=True):
        if share == 1 and (candidate.unit, candidate.stride) == (chosen.unit, chosen.stride):
            return _with_closed_periods(candidate, steps)
    return _with_closed_periods(chosen, steps)


def _calendar_frequencies(steps: Steps) -> Iterator[Frequency]:
    """Likeliest first: set days of a month, a number of days, any day of a month, every day."""
    shift, sizes = _shift(steps), steps.later - steps.earlier

    def spaced(unit: Frequency) -> list[Frequency]:
        stride = steps.stride(unit.periods(steps.later) - unit.periods(steps.earlier))
        return list(_forms(replace(unit, stride=stride), steps))

    is_monthly = steps.share(sizes >= _SHORTEST_MONTH) >= _MOST
    months = spaced(Frequency("month", shift=shift)) if is_monthly else []
    days = spaced(Frequency("day", shift=shift))
    yield from (form for form in months if form.slots)
    yield from _half_months(steps, shift)
    if days[0].stride * DAY >= _SHORTEST_MONTH or not months:
        yield from days
    yield from (form for form in months if not form.slots)
    yield from days


def _forms(frequency: Frequency, steps: Steps) -> Iterator[Frequency]:
    """From the strictest to the loosest."""
    if frequency.unit in ("number", "microsecond"):
        yield frequency
        return
    frequency = replace(frequency, shift=_shift(steps))
    choices = [frequency.slots]
    if frequency.unit == "month":
        usual = steps.commonest(day_of_month(steps.later + frequency.shift)) if len(steps.later) else 1
        days = (1, LAST_DAY, usual, FIRST_WEEKDAY, LAST_WEEKDAY) if len(steps.later) else ()
        choices = [(day,) for day in (*days, *_weekdays_of_months(steps, frequency.shift))]
    for slack in (0, _ANY_HOUR):
        yield from (replace(frequency, slots=slots, slack=slack) for slots in choices)
    if frequency.unit == "month":
        yield replace(frequency, slack=_ANY_DAY)


def _weekdays_of_months(steps: Steps, shift: int) -> range:
    """Such as each first Monday. None where the steps are equal, as those of four weeks are."""
    if len(np.unique((steps.later - steps.earlier + DAY // 2) // DAY)) < 2:
        return range(0)
    return range(FIRST_MONDAY + steps.commonest((steps.later + shift - MONDAY) // DAY % 7), N_MONTH_SLOTS, 7)


def _half_months(steps: Steps, shift: int) -> Iterator[Frequency]:
    if steps.share(steps.later - steps.earlier < _SHORTEST_MONTH) > 0.5:
        for slots in ((1, 15), (1, 16), (15, LAST_DAY)):
            yield from (Frequency("month", 1, slots, slack, shift) for slack in (0, _ANY_HOUR))


def _shift(steps: Steps) -> int:
    """An hour, where a change of clocks moves the times across midnight, as London's are in UTC."""
    hours = set(np.unique(np.append(steps.earlier, steps.later) % DAY // HOUR).tolist())
    return HOUR if hours == {0, 23} else 0


def _with_closed_periods(frequency: Frequency, steps: Steps) -> Frequency:
    """Without the weekdays and the times of day that no series ever has."""
    length = frequency.length
    if frequency.unit == "month" or DAY % length or length < SECOND:
        return frequency
    times = np.union1d(steps.earlier, steps.later)
    days, places = np.divmod(frequency.periods(times), per_day := DAY // length)
    n_days = days[-1] - days[0] + 1
    weekdays = np.unique(days % 7) if n_days >= 7 * _MIN_CYCLES else np.arange(7)
    hours = np.unique(places) if n_days > 2 * _MIN_CYCLES else np.arange(per_day)
    if len(weekdays) * len(hours) == WEEK // length:
        return frequency
    slots = (weekdays[:, None] * per_day + hours).ravel()
    closed = replace(frequency, slots=tuple(slots.tolist()))
    # By steps, and not by the whole span, which a stray date or series far apart would stretch.
    open_steps = closed.periods(steps.later) - closed.periods(steps.earlier)
    is_dense = (open_steps == 1).mean() >= _MIN_OPEN_SHARE and len(times) >= _MIN_CYCLES * len(hours)
    return closed if is_dense else frequency
