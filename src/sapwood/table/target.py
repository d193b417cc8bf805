"""What is to be predicted, and how much each row counts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from sapwood.runtime.errors import (
    DataError,
    SchemaWarning,
    SettingError,
    counted,
    folded,
    listed,
    suggestion,
    warn,
)
from sapwood.runtime.limits import MAX_CLASSES
from sapwood.table.columns import Categorical, Numbers, RawColumn, Times, as_categorical, as_numbers
from sapwood.table.frames import as_array, as_column, as_table, is_sparse

OrderTaskName = Literal["ranking", "survival"]

_AFFIXED_NUMBER = re.compile(r"(\D{0,24})(\d+(?:[.,' \u00a0\u202f]\d+)*+)(.{0,24})")
_MAX_NUMBERED_CLASSES = 20
_USUAL_LABELS = (
    ("0", "1"),
    ("-1", "1"),
    ("0.0", "1.0"),
    ("false", "true"),
    ("f", "t"),
    ("no", "yes"),
    ("n", "y"),
    ("negative", "positive"),
)


@dataclass(frozen=True, eq=False)
class Target:
    """One predicted column: its name where it had one, and its sorted classes unless it is a number.

    `order_task` marks a model that gives an order of the rows, and no value of this column.

    The other fields are for two classes. `positive` is the position of the class that reports and
    explanations describe. It is predicted where its probability is at least `threshold`; without one, the
    more probable class is. `calibration` is the slope and intercept of `model/calibration.py`, and
    `payoff` the gain of a true positive and the cost of a false one.
    """

    name: str | None = None
    classes: np.ndarray | None = None
    positive: int = 1
    threshold: float | None = None
    calibration: tuple[float, ...] = ()
    payoff: tuple[float, ...] = ()
    order_task: OrderTaskName | None = None

    @property
    def sign(self) -> int:
        """The one score of two classes is for the second. Times this, it is for the positive one."""
        return 1 if self.positive else -1

    @property
    def task(self) -> Literal["classification", "regression"] | OrderTaskName:
        return self.order_task or ("regression" if self.classes is None else "classification")

    @property
    def n_classes(self) -> int:
        """0 for a number."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def pos_label(self) -> Any:
        """The positive class; None unless there are two classes."""
        return None if self.classes is None or self.n_classes != 2 else self.classes.item(self.positive)

    def predicted_codes(self, probabilities: np.ndarray) -> np.ndarray:
        """The position of each row's predicted class."""
        if self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def require_two_classes(self, subject: str) -> None:
        if self.n_classes != 2:
            held = "is a number" if self.classes is None else f"has {self.n_classes:,}"
            raise SettingError(f"{subject} needs a target of two classes, but this one {held}.")

    def with_pos_label(self, label: Any) -> "Target":
        """The target with this positive class; text may spell it, as on a command line. None keeps it."""
        if label is None:
            return self
        self.require_two_classes("A positive class")
        assert self.classes is not None
        labels = self.classes.tolist()
        found = [at for at, own in enumerate(labels) if np.isscalar(label) and own == label]
        found = found or [at for at, own in enumerate(labels) if folded(label) in _spellings(own)]
        if len(found) != 1:
            raise SettingError(f"The positive class must be {labels[0]!r} or {labels[1]!r}, not {label!r}.")
        if found[0] != self.positive and self.threshold is not None:
            raise SettingError(
                f"The model's threshold is for the positive class {self.pos_label!r}, "
                f"so {label!r} needs a threshold of its own."
            )
        return replace(self, positive=found[0], payoff=self.payoff if found[0] == self.positive else ())


def output_names(targets: tuple[Target, ...]) -> list[Any]:
    """What each predicted number is for: a class, a target's name, or a (target, class) pair."""
    names = [target.name or ("y" if len(targets) == 1 else f"y{at}") for at, target in enumerate(targets)]
    pairs = [
        (name, label)
        for name, target in zip(names, targets, strict=True)
        for label in ([] if target.classes is None else target.classes.tolist())
    ]
    return (pairs if len(targets) > 1 else [label for _, label in pairs]) or names


def _spellings(label: Any) -> set[str]:
    is_whole = not isinstance(label, str) and label == int(label)
    return {folded(label), *((str(int(label)), f"{int(label)}.0") if is_whole else ())}


def usual_positive(classes: np.ndarray) -> int | None:
    """Of two classes such as 0 and 1, or no and yes, the position of the one that is positive by custom."""
    spellings = [_spellings(label) for label in classes.tolist()] if len(classes) == 2 else []
    for position, own in enumerate(spellings):
        if any(yes in own and no in spellings[1 - position] for no, yes in _USUAL_LABELS):
            return position
    return None


def default_positive(classes: np.ndarray, totals: Sequence[Any]) -> int:
    """The usual positive class, or else the one of less total weight. A tie goes to the second class."""
    usual = usual_positive(classes)
    return usual if usual is not None else 0 if len(totals) == 2 and totals[0] < totals[1] else 1


def target_columns(y: Any) -> list[tuple[str | None, RawColumn]]:
    """The name and values of each column of `y`, which is one column or a table."""
    if is_sparse(y):
        raise DataError("A sparse y is not supported; make it dense.")
    if (
        not hasattr(y, "shape")
        and not hasattr(y, "__arrow_c_stream__")
        and not hasattr(y, "__arrow_c_array__")
    ):
        y = as_array(y)
    if len(getattr(y, "shape", (0,))) == 1:
        name = getattr(y, "name", None)
        name = name if isinstance(name, str) and name else None
        return [(name, as_column(y, name or "y"))]
    table = as_table(y)
    return [((table.names and table.names[at]) or None, table.column(at)) for at in range(table.n_columns)]


def matched_columns(y: Any, targets: Sequence[Target]) -> list[tuple[str | None, RawColumn]]:
    """The columns of `y` for a fitted model: by name where they have its targets' names, else by position."""
    columns = target_columns(y)
    if len(columns) != len(targets):
        raise DataError(f"y has {counted(len(columns), 'column')}, but the model has {len(targets)}.")
    by_name, names = dict(columns), [target.name for target in targets]
    if len(by_name) == len(names) and by_name.keys() == set(names):
        return [(name, by_name[name]) for name in names]
    return columns


def check_complete(column: RawColumn) -> None:
    """Refuse a target with missing or infinite values, counting them."""
    if count := int(column.missing().sum()):
        raise DataError(
            f"The target y is missing (NaN or blank) in {counted(count, 'row')}; drop them first."
        )
    if isinstance(column, Categorical):
        count = int(column.counts()[[level in (np.inf, -np.inf) for level in column.levels]].sum())
    elif isinstance(column, Numbers):
        count = int(np.isinf(column.values).sum())
    if count:
        raise DataError(f"The target y is infinite in {counted(count, 'row')}; drop them first.")


def numbers_of(column: RawColumn) -> np.ndarray:
    """A regression target as float64."""
    if isinstance(column, Times):
        raise DataError("The target y holds dates or durations; convert it to numbers, such as days.")
    if isinstance(column, Categorical):
        if words := [level for level in column.levels if isinstance(level, str)]:
            raise DataError(f"A regressor needs a numeric target, but y holds text such as {words[0]!r}.")
        column = as_numbers(column)
    return np.ascontiguousarray(column.values, np.float64)


def classes_of(column: RawColumn, *, quiet: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A classification target's sorted classes, and each row's position among them.

    Unless `quiet`, it warns of classes that look like amounts.
    """
    if isinstance(column, Times):
        raise DataError("The target y holds dates or durations; convert it to text to use them as classes.")
    if isinstance(column, Numbers):
        if column.values.dtype.kind == "f" and (column.values % 1).any():
            raise DataError("Unknown label type: continuous. The target y holds fractions; use a regressor.")
        if column.exact is not None and column.values.dtype.kind == "f":
            column = column.exact
    if isinstance(column, Numbers):
        classes, codes = np.unique(column.values, return_inverse=True)
    else:
        used = np.flatnonzero(column.counts())
        levels = [column.levels[index] for index in used]
        if len({isinstance(level, str) for level in levels}) > 1:
            raise DataError(f"The target y mixes text and numbers: {listed(levels)}.")
        positions = np.zeros(len(column.levels), np.int64)
        labels = np.array(levels, object if isinstance(levels[0], str) else None)
        if labels.tolist() != levels:  # integers that NumPy rounded
            labels = np.array(levels, object)
        classes, positions[used] = np.unique(labels, return_inverse=True)
        codes = positions[column.codes]
    advice = None if quiet or classes.dtype != object else amounts_advice(classes.tolist())
    if len(classes) > MAX_CLASSES:
        limit = f"The target y has {len(classes):,} classes; the limit is {MAX_CLASSES:,}."
        raise DataError(f"{limit} {advice}" if advice else limit)
    if advice:
        warn(advice, SchemaWarning, kind="amounts_as_classes")
    return classes, codes.astype(np.int32)


def amounts_advice(labels: Sequence[Any]) -> str | None:
    """What to tell the user where most of a target's distinct labels are numbers with a common affix."""
    texts = (label.strip() for label in labels if isinstance(label, str))
    numbers = [match for text in texts if (match := _AFFIXED_NUMBER.fullmatch(text))]
    if len(numbers) < 3 or 2 * len(numbers) <= len(labels):
        return None
    digits = {match[2] for match in numbers}
    if len(digits) <= _MAX_NUMBERED_CLASSES and any(
        digits == set(map(str, range(first, first + len(digits)))) for first in (0, 1)
    ):
        return None  # "type 1", "type 2", "type 3" are names
    affixes = [{(side, match[side].strip(" +-.").casefold()) for side in (1, 3)} for match in numbers]
    counts = Counter(affix for own in affixes for affix in own if affix[1])
    if not counts:
        return None
    [(commonest, count)] = counts.most_common(1)
    if count < 2 or 4 * count <= len(numbers):
        return None
    example = next(match[0] for match, own in zip(numbers, affixes, strict=True) if commonest in own)
    return (
        f"The target is text, but mostly numbers such as {example!r}, so each of its {len(labels):,} values "
        "is a class of its own. To predict the amount, make the target plain numbers and use regression."
    )


def class_codes(classes: np.ndarray, column: RawColumn) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among classes that are already fixed, or -1; and the labels that got -1."""
    if isinstance(column, Times):
        raise DataError("The target y holds dates or durations, not the model's classes.")
    labels = as_categorical(column)
    known = {level: code for code, level in enumerate(classes.tolist())}
    counts = zip(labels.levels, labels.counts(), strict=True)
    codes = np.take(np.array([known.get(level, -1) for level in labels.levels], np.int32), labels.codes)
    return codes, [level for level, count in counts if count and level not in known]


def codes_among(classes: np.ndarray, column: RawColumn, name: str = "y") -> np.ndarray:
    """`class_codes`, where every label must be among the classes."""
    codes, unknown = class_codes(classes, column)
    if unknown:
        raise DataError(
            f"The target {name} holds {listed(unknown)}, not among the classes seen in training; "
            f"the model's classes are {listed(classes.tolist())}."
        )
    return codes


def weights_of(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Checked row weights as float64; None where none were given."""
    if sample_weight is None:
        return None
    column = as_column(
        np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, "sample_weight"
    )
    if not isinstance(column, Numbers):
        raise DataError("The sample weights must be numbers.")
    weights = np.ascontiguousarray(column.values, np.float64)
    if len(weights) != n_rows:
        raise DataError(f"There are {len(weights):,} sample weights for {counted(n_rows, 'row')}.")
    if count := int((column.missing() | np.isinf(weights)).sum()):
        raise DataError(f"The sample weight is missing or infinite in {counted(count, 'row')}.")
    if count := int((weights < 0).sum()):
        raise DataError(f"The sample weight is negative in {counted(count, 'row')}.")
    if weights.max(initial=0) > 1e290:  # their sums must stay finite
        raise DataError("The sample weights hold numbers beyond 1e290; rescale them.")
    if not weights.any():
        raise DataError("All sample weights are zero, so no row is left to learn from.")
    return weights


def class_weights(
    setting: Any, classes: np.ndarray, totals: np.ndarray, known: Sequence[Any] = ()
) -> np.ndarray:
    """Each class's weight under a `class_weight` argument, given each class's total row weight.

    `known` lists labels that may be named although no row with a weight has them.
    """
    if isinstance(setting, str) and setting == "balanced":
        return np.asarray(totals.sum() / (len(classes) * np.where(totals > 0, totals, 1)))
    if not isinstance(setting, Mapping):
        raise SettingError(
            f"class_weight must be None, 'balanced' or a dict of class weights, not {setting!r}."
        )
    labels = classes.tolist()
    for label, weight in setting.items():
        if label not in labels and label not in known:
            raise SettingError(
                f"class_weight names {label!r}, which is not a class{suggestion(label, labels)}."
            )
        if not isinstance(weight, int | float | np.number) or not 0 <= weight < np.inf:
            raise SettingError(f"The class_weight of {label!r} must be a number from 0 up, not {weight!r}.")
    return np.array([setting.get(label, 1.0) for label in labels], np.float64)
