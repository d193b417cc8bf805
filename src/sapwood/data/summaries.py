"""The schema of a whole table, from summaries of its parts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from sapwood.runtime.errors import DataError
from sapwood.runtime.limits import MAX_CATEGORIES
from sapwood.table.inference import Hints, Summary

_UNIQUE_SHARE = 0.9
_NOUNS = {"datetime": "dates", "duration": "durations"}
_WIDENING = ("boolean", "integer", "float", "string")


def merge_summaries(
    parts: Iterable[tuple[str, list[Summary]]], names: list[str], hints: Hints
) -> list[Summary]:
    """What `summarise` would give for all rows, from each part's name and summaries."""
    columns = [_Merged(name) for name in names]
    for place, summaries in parts:
        for column, summary in zip(columns, summaries, strict=True):
            column.add(summary, place)
    return [column.result(position in hints.categorical) for position, column in enumerate(columns)]


class _Merged:
    def __init__(self, name: str) -> None:
        self._name, self._first_place = name, ""
        self._whole = Summary("float", 0, 0)
        self._distinct_in_parts = 0

    def add(self, part: Summary, place: str) -> None:
        whole = self._whole
        self._distinct_in_parts += len(part.counts or ())
        if not whole.n_present:  # a part with only blanks says nothing of the column's kind
            self._whole, self._first_place = replace(part, n_missing=part.n_missing + whole.n_missing), place
            return
        whole.n_missing += part.n_missing
        if not part.n_present:
            return
        if _kind(whole) != _kind(part):
            raise DataError(
                f"Column {self._name!r} holds {_kind(whole)} in {self._first_place}, "
                f"but {_kind(part)} in {place}."
            )
        whole.n_present += part.n_present
        if whole.dtype != part.dtype:
            whole.dtype = max(whole.dtype, part.dtype, key=_WIDENING.index)
        if whole.counts is None:
            whole.lowest, whole.highest = min(whole.lowest, part.lowest), max(whole.highest, part.highest)
            whole.has_time_of_day |= part.has_time_of_day
            whole.has_nanoseconds |= part.has_nanoseconds
        elif len(whole.counts) <= MAX_CATEGORIES:  # past the limit, an identifier would fill the memory
            whole.counts.update(part.counts or Counter())

    def result(self, is_declared: bool) -> Summary:
        whole = self._whole
        if whole.counts is None or len(whole.counts) <= MAX_CATEGORIES:
            return whole
        if (
            is_declared
            or whole.dtype != "string"
            or self._distinct_in_parts <= _UNIQUE_SHARE * whole.n_present
        ):
            raise DataError(
                f"Column {self._name!r} has more than the limit of {MAX_CATEGORIES:,} categories."
            )
        return replace(whole, n_present=len(whole.counts))  # so that it is set aside as an identifier


def _kind(summary: Summary) -> str:
    if summary.counts is not None:
        return "labels"
    return _NOUNS.get(summary.dtype, "numbers") + (f" in the zone {summary.zone}" if summary.zone else "")
