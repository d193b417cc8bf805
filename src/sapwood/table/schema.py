"""What a model knows of its table: the user's columns, and the features that trees split on."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sapwood.runtime.errors import DataError, listed, nearest
from sapwood.table.columns import Level, spelled

Kind = Literal["number", "category", "date", "text"]
Dtype = Literal["float", "integer", "boolean", "string", "datetime", "duration"]
Operation = Literal[
    "value", "month", "day", "weekday", "hour", "target", "count", "difference", "sum", "product", "ratio"
]

CALENDAR_PARTS: tuple[Operation, ...] = ("month", "day", "weekday", "hour")
LOOKUPS: tuple[Operation, ...] = ("target", "count")
PAIR_SIGNS: dict[Operation, str] = {"difference": "-", "sum": "+", "product": "*", "ratio": "/"}

UNSEEN = -1
"""The code of a category that training never saw."""


@dataclass(frozen=True)
class Column:
    """One of the user's columns.

    Its value is a float64, NaN where missing: a number less `origin`; a date's or a duration's
    seconds less `origin`; a category's position in `categories`, which run from the commonest down.
    """

    name: str
    kind: Kind
    dtype: Dtype
    categories: tuple[Level, ...] = ()
    origin: int = 0
    zone: str | None = None
    has_missing: bool = False
    set_aside: str | None = None

    @functools.cached_property
    def _codes(self) -> dict[Level, int]:
        by_value = {level: code for code, level in enumerate(self.categories)}
        return {spelled(level): code for level, code in by_value.items()} | by_value

    def code_of(self, level: Level) -> int:
        """A category's code, by its value or else by its spelling (7 for "7")."""
        code = self._codes.get(level)
        return self._codes.get(spelled(level), UNSEEN) if code is None else code


@dataclass(frozen=True, eq=False)
class Feature:
    """What a tree can test: a column's value, or something derived from it.

    Calendar parts follow the column's own zone, and Monday is weekday 1. A lookup's `table` has an entry
    for each category, then one for missing and one for unseen. A pair joins the values of `column` and
    `other`, and is missing where either is, or where a ratio would divide by zero.
    """

    column: int
    operation: Operation = "value"
    other: int | None = None
    table: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Schema:
    """Every column seen at fit, in order, and the features made from those in use."""

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    named: bool

    @functools.cached_property
    def used(self) -> tuple[int, ...]:
        """The positions of the columns that predicting needs."""
        return tuple(index for index, column in enumerate(self.columns) if column.set_aside is None)

    @functools.cached_property
    def feature_columns(self) -> np.ndarray:
        """Each feature's source column."""
        return np.array([feature.column for feature in self.features], np.int64)

    @functools.cached_property
    def is_category(self) -> np.ndarray:
        """Which features are tested by membership in a set; all others are tested by order."""
        kinds = [(self.columns[feature.column].kind, feature.operation) for feature in self.features]
        return np.array([kind == ("category", "value") for kind in kinds], bool)

    @functools.cached_property
    def category_counts(self) -> np.ndarray:
        """Each feature's number of categories; 0 for an ordered one."""
        counts = np.array([len(column.categories) for column in self.columns], np.int64)
        return np.where(self.is_category, counts[self.feature_columns], 0)

    def feature_name(self, index: int) -> str:
        """A feature in the user's words, such as "age", "start (month)" or "debt / income"."""
        feature = self.features[index]
        name = self.columns[feature.column].name
        if feature.other is not None:
            return f"{name} {PAIR_SIGNS[feature.operation]} {self.columns[feature.other].name}"
        words = {"target": "target statistic", "count": "frequency", "day": "day of month"}
        return (
            name
            if feature.operation == "value"
            else f"{name} ({words.get(feature.operation, feature.operation)})"
        )

    def with_features(self, features: Iterable[Feature]) -> "Schema":
        return replace(self, features=tuple(features))

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        """Amounts for each feature (the first axis) folded into their source columns; a pair's in halves."""
        others = [feature.column if feature.other is None else feature.other for feature in self.features]
        folded = np.zeros((len(self.columns), *amounts.shape[1:]))
        for sources in (self.feature_columns, np.array(others, np.int64)):
            np.add.at(folded, sources, amounts / 2)
        return folded

    def positions_in(self, names: list[str] | None, n_columns: int) -> dict[int, int]:
        """Where each used column stands in a table: by name where both have names, else by position."""
        if names is not None:
            found = {name: position for position, name in enumerate(names)}
            absent = [
                self.columns[index].name for index in self.used if self.columns[index].name not in found
            ]
            if not absent:
                return {index: found[self.columns[index].name] for index in self.used}
            if self.named:
                raise self.absent_error(absent, names)
        if n_columns != len(self.columns):
            raise DataError(
                f"X has {n_columns} features, but Sapwood is expecting {len(self.columns)} features as input."
            )
        return {index: index for index in self.used}

    def absent_error(self, absent: list[str], given: Iterable[object]) -> DataError:
        known = {column.name for column in self.columns}
        near = nearest(absent[0], (name for name in given if name not in known))
        hint = "" if near is None else f" (is {near!r} meant to be {absent[0]!r}?)"
        noun = "column" if len(absent) == 1 else "columns"
        return DataError(f"The model needs the {noun} {listed(absent)}, which the table lacks{hint}.")
