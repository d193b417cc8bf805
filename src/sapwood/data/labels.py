"""What is known of each row beside its features: the target, its weight, and inputs for some losses."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from sapwood.runtime.errors import DataError, counted, listed, warn
from sapwood.table.columns import (
    Categorical,
    Level,
    Numbers,
    RawColumn,
    Times,
    as_categorical,
    check_length,
    check_present,
    spelled,
)
from sapwood.table.frames import RawTable, as_column
from sapwood.table.inference import column_positions
from sapwood.table.target import Target, check_complete, class_codes, codes_among, matched_columns, numbers_of

Prepared = TypeVar("Prepared")

_EVENT_WORDS = dict.fromkeys(["1", "true", "t", "yes", "y"], True)
_EVENT_WORDS |= dict.fromkeys(["0", "false", "f", "no", "n"], False)


@dataclass(frozen=True, eq=False)
class Labels:
    """One entry a row in each array; None where the rows have no such input.

    `y` holds float64 numbers or positions among the classes, and may have a column for each target.
    `offset` is added to the raw score. Rows with one `query` code are ranked against each other.
    `event` is False where a survival time is censored.
    """

    y: np.ndarray
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    query: np.ndarray | None = None
    event: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Labels":
        return Labels(**{name: values[rows] for name, values in vars(self).items() if values is not None})

    def of_target(self, index: int) -> "Labels":
        """The same rows with only one target, as a vector."""
        return self if self.y.ndim == 1 else replace(self, y=self.y[:, index])


def once_for_labels(prepare: Callable[[Labels], Prepared]) -> Callable[[Labels], Prepared]:
    """Keep a function's result as long as its labels live, for a metric that sees them every round."""
    results: WeakKeyDictionary[Labels, Prepared] = WeakKeyDictionary()

    @functools.wraps(prepare)
    def prepared(labels: Labels) -> Prepared:
        if labels not in results:
            results[labels] = prepare(labels)
        return results[labels]

    return prepared


def concatenate_labels(parts: Sequence[Labels]) -> Labels:
    columns = {field.name: [getattr(part, field.name) for part in parts] for field in fields(Labels)}
    return Labels(**{name: np.concatenate(own) for name, own in columns.items() if own[0] is not None})


def label_columns(y: Any, targets: Sequence[Target], n_rows: int) -> list[RawColumn]:
    """The columns of the `y` that a fitted model is scored against."""
    if y is None:
        raise DataError("The labels are needed, but the target y is None.")
    columns = [column for _, column in matched_columns(y, targets)]
    check_length(columns[0], n_rows, "the target y")
    return columns


def encoded_labels(target: Target, column: RawColumn, name: str = "y") -> np.ndarray:
    """A column as a fitted model's numbers or class positions, with -1 for a class that it does not know."""
    check_complete(column)
    if target.classes is None:
        return numbers_of(column)
    codes, unknown = class_codes(target.classes, column)
    if (count := int(np.sum(codes < 0))) == len(codes):  # the wrong column, most likely
        return codes_among(target.classes, column, name)
    if count:
        warn(
            f"The model has no class {listed(unknown)}, so it is wrong on {counted(count, 'row')}.",
            kind="unseen_classes",
        )
    return codes


def read_row_inputs(given: Mapping[str, Any], table: RawTable) -> dict[str, np.ndarray]:
    """Some of `ROW_INPUTS`, as values or a column's name, as arguments for `Labels`; not None."""
    inputs = {}
    for name, values in given.items():
        if values is not None:
            column = input_column(values, table, name)
            check_present(column, name)
            inputs[name] = ROW_INPUTS[name](column)
    return inputs


def input_column(given: Any, table: RawTable, argument: str) -> RawColumn:
    """An argument that has a value for each row, or names a column of the table."""
    if isinstance(given, str):
        return table.column(_position(given, table, argument))
    column = as_column(given, argument)
    check_length(column, table.n_rows, argument)
    return column


def input_columns(given: Mapping[str, Any], table: RawTable) -> dict[int, str]:
    """The positions of the columns that the inputs name, and what each is."""
    return {_position(own, table, name): f"the {name}" for name, own in given.items() if isinstance(own, str)}


def _position(column: str, table: RawTable, argument: str) -> int:
    return column_positions(column, table.column_names, argument)[0]


def sorted_values(column: RawColumn) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each row's position among them."""
    if not isinstance(column, Categorical):
        return np.unique(column.values if isinstance(column, Numbers) else column.ticks, return_inverse=True)
    levels = np.array(list(map(spelled, column.levels)) if column.has_text else column.levels, object)
    ordered, positions = np.unique(levels, return_inverse=True)
    used, ranks = np.unique(positions[column.codes], return_inverse=True)
    return ordered[used], ranks


def value_ranks(column: RawColumn) -> np.ndarray:
    """A code for each distinct value, which the order of the rows cannot change."""
    exact = column.exact if isinstance(column, Numbers) else None
    return sorted_values(exact or column)[1].astype(np.uint32)


def event_key(level: Level) -> str | bool:
    """The same for all spellings of one status; a boolean for those that say by custom what it is."""
    word = spelled(level).strip().lower().removesuffix(".0")
    return _EVENT_WORDS.get(word, word)


def events_of(column: RawColumn, event_value: str | None = None) -> np.ndarray:
    """Where the event happened: by custom, or else where the column holds the `event_value`."""
    rule = "The event must be 1, true or yes where it happened, and 0, false or no where it had not yet"
    if isinstance(column, Times):
        raise DataError(f"{rule}, but it holds dates or durations.")
    cells = as_categorical(column)
    keys = list(map(event_key, cells.levels))
    used = zip(cells.levels, keys, cells.counts(), strict=True)
    unknown = [level for level, key, count in used if count and isinstance(key, str)]
    if unknown and event_value is None:
        raise DataError(f"{rule}, but it holds {listed(unknown, 4)}.")
    wanted = event_value is None or event_key(event_value)
    return np.asarray(np.array([key == wanted for key in keys], bool)[cells.codes])


# The reader of each field of `Labels` that is an input of its own, and no part of the schema.
ROW_INPUTS: dict[str, Callable[[Any], np.ndarray]] = {"query": value_ranks, "event": events_of}
