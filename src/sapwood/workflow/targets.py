"""Reading a target column, and deciding between classification and regression."""

from collections.abc import Collection

import numpy as np
import polars as pl

from sapwood.files.cells.text import CELLS, MISSING_AMONG_VALUES
from sapwood.runtime.errors import DataError, counted, listed, warn
from sapwood.runtime.limits import MAX_CLASSES
from sapwood.workflow.frontend import option
from sapwood.workflow.tables import InputFile

_MAX_INTEGER_CLASSES = 10
_MIN_ROWS_PER_CLASS = 5
_BOOLEAN_OR_INTEGER = r"^(true|false|[-+]?(0|[1-9][0-9]{0,17})([.,]00?)?)$"
_MIN_SENTINEL_ROWS, _MIN_OTHER_VALUES = 3, 10
_TAG_SEPARATORS = ",;|+/& "


def read_class_labels(table: InputFile, name: str) -> pl.Series:
    """Booleans and integers get their type. Any other label stays as written, so 3.10 is not 3.1."""
    labels = table.as_categories(name)
    if labels.dtype != pl.String:
        return labels
    words = labels.alias(CELLS).drop_nulls().unique().str.to_lowercase()
    is_typed = words.str.contains(_BOOLEAN_OR_INTEGER)
    if is_typed.sum() >= 2 and (is_typed | words.is_in(MISSING_AMONG_VALUES)).all():
        return table.read(name)
    return labels


def is_duration(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Duration | pl.Time)


def plain_target(y: pl.Series) -> pl.Series:
    """The target as text, booleans or numbers; durations and times of day become seconds."""
    if isinstance(y.dtype, pl.Categorical | pl.Enum):
        return y.cast(pl.String)
    if is_duration(y.dtype):
        return (y.alias(CELLS).cast(pl.Duration("us")).to_physical() / 1e6).alias(y.name)
    return y.cast(pl.Float64) if y.dtype.is_decimal() else y


def distinct_values(y: pl.Series) -> pl.Series:
    return y.alias(CELLS).unique(maintain_order=True).alias(y.name)


def missing_targets(y: pl.Series) -> np.ndarray:
    y, name = y.alias(CELLS), y.name
    missing = y.is_null()
    if y.dtype.is_float():
        missing |= y.is_nan()
        if count := int(y.is_infinite().sum()):
            raise DataError(f"The target {name!r} is infinite in {counted(count, 'row')}.")
    elif y.dtype == pl.String:
        missing |= y.str.strip_chars() == ""
    return missing.to_numpy()


def markers_in(table: InputFile, y: pl.Series) -> set[str]:
    """The cells, such as NA, that the table holds where the target was read as missing."""
    cells = table.source.frame[y.name].alias(CELLS).filter(y.alias(CELLS).is_null())
    return set(cells.drop_nulls().unique().cast(pl.String))


def warn_of_missing(y: pl.Series, count: int, n_rows: int, markers: Collection[str]) -> None:
    """Say that `count` rows are dropped. Only the name and the type of `y` are used."""
    state = f"missing ({listed(sorted(markers), 4)})" if markers else "blank"
    advice = f"; if that is a class, pass {option('missing', '')}" if markers and y.dtype == pl.String else ""
    if count == n_rows:
        raise DataError(f"The target {y.name!r} is {state} in every row{advice}.")
    if count:
        warn(
            f"Dropped {counted(count, 'row')} where the target {y.name!r} is {state}{advice}.",
            kind="missing_targets",
            columns=[y.name],
        )


def warn_of_sentinels(columns: list[pl.Series]) -> None:
    """Name the columns in which a number such as -999 seems to stand for a missing value."""
    found = {cells.name: value for cells in columns if (value := _sentinel(cells.alias(CELLS))) is not None}
    for value in dict.fromkeys(found.values()):
        names = [name for name in found if found[name] == value]
        warn(
            f"The number {value} recurs in {listed(names)}, far from the other values, and is used as it is; "
            f"if it means no value, pass {option('missing', str(value))}.",
            kind="sentinel_number",
            columns=names,
        )


def _sentinel(cells: pl.Series) -> int | None:
    """A repeated integer at one end of a varied column: the only negative value, or a far outlier."""
    if not cells.dtype.is_numeric():
        return None
    values = cells.cast(pl.Float64).to_numpy()
    values = values[np.isfinite(values)]
    for end in (values.min(initial=0), values.max(initial=0)):  # zero is nearly always a real value
        is_end = values == end
        if end == 0 or end % 1 or abs(end) > 2**53 or not _MIN_SENTINEL_ROWS <= is_end.sum() < len(values):
            continue
        rest = values[~is_end]
        low, high = float(rest.min()), float(rest.max())
        distance = max(low - end, end - high)
        is_apart = distance > high - low or (end < 0 <= low and distance > 1)
        if is_apart and len(np.unique(rest)) >= _MIN_OTHER_VALUES:
            return int(end)
    return None


def choose_task(
    levels: pl.Series, n_rows: int, chosen: str | None, read_as: pl.DataType
) -> tuple[str, pl.DataType]:
    """The task, and the type in which its estimator takes the target.

    `levels` are the target's distinct values, or more of them than there can be classes. `read_as` is the
    target's type before `plain_target`.
    """
    if not (levels.dtype.is_numeric() or levels.dtype in (pl.String, pl.Boolean)):
        raise DataError(
            f"The target {levels.name!r} holds {levels.dtype.base_type()} values, not numbers or classes."
        )
    if is_duration(read_as):
        warn(
            f"The target {levels.name!r} holds durations, so predictions and scores are in seconds.",
            kind="duration_target",
            columns=[levels.name],
        )
    task = chosen or ("regression" if is_duration(read_as) else infer_task(levels, n_rows))
    if len(levels) == 1:
        warn(
            f"The target {levels.name!r} is {levels[0]!r} in every row, so there is nothing to learn.",
            kind="constant_target",
            columns=[levels.name],
        )
    if task == "regression":
        return task, pl.Float64()
    if not levels.dtype.is_float():
        return task, levels.dtype
    return task, pl.Int64() if _is_whole(levels) else pl.String()


def infer_task(levels: pl.Series, n_rows: int) -> str:
    """Text and booleans are classes. So are two integers, or a few integers that each repeat."""
    distinct = len(levels)
    if levels.dtype.is_numeric():
        max_classes = max(2, min(_MAX_INTEGER_CLASSES, n_rows // _MIN_ROWS_PER_CLASS))
        if not _is_whole(levels) or distinct > max_classes:
            return "regression"
        if distinct > 2:
            warn(
                f"The {distinct} whole numbers in {levels.name!r} are taken as classes; "
                f"pass {option('task', 'regression')} if they are quantities.",
                kind="numbers_as_classes",
                columns=[levels.name],
            )
    if levels.dtype == pl.String:
        _check_one_label_a_row(levels)
    if levels.dtype == pl.String and distinct > max(20, n_rows // 2):
        raise DataError(
            f"The target {levels.name!r} is text with {distinct:,} different values in {n_rows:,} rows, "
            f"such as {levels[0][:40]!r}; pass {option('task', 'classification')} if those are classes."
        )
    return "classification"


def _check_one_label_a_row(levels: pl.Series) -> None:
    """Lists of tags differ in length, which pairs such as EUR/USD and USD/EUR do not."""
    texts = levels.head(MAX_CLASSES + 1).to_list()
    for separator in _TAG_SEPARATORS:
        orders: dict[frozenset[str], dict[tuple[str, ...], str]] = {}
        for text in texts:
            tags = tuple(filter(None, (tag.strip(" '\"[](){}") for tag in text.split(separator))))
            orders.setdefault(frozenset(tags), {}).setdefault(tags, text)
        lists = [tags for tags in orders if len(tags) > 1]
        listed_tags = frozenset().union(*lists)
        if len({len(tags) for tags in orders if tags & listed_tags}) < 2:
            continue
        found = f"The target {levels.name!r} seems to hold several labels a row"
        advice = "To predict each label, give it a column of its own"
        if twins := next((orders[tags] for tags in lists if len(orders[tags]) > 1), None):
            raise DataError(
                f"{found}, in any order ({listed(twins.values(), 2)}). {advice}; or pass "
                f"{option('task', 'classification')} to take each spelling as a class."
            )
        if separator in ",;|" and len(lists) >= len(listed_tags):  # so the same few tags recur
            example = next(iter(orders[lists[0]].values()))
            warn(f"{found}, as in {example!r}, and each combination is a class. {advice}.", kind="tag_lists")
            return


def target_as(dtype: pl.DataType, y: pl.Series) -> pl.Series:
    if y.dtype == pl.String and dtype == pl.Float64:
        words = y.filter(y.alias(CELLS).cast(pl.Float64, strict=False).is_null())
        if len(words):
            raise DataError(f"Regression needs numbers, but the target {y.name!r} has {words[0][:40]!r}.")
    return y.cast(dtype)


def _is_whole(y: pl.Series) -> bool:
    y = y.alias(CELLS)
    return y.dtype.is_integer() or ((y == y.floor()) & (y.abs() < 2.0**53)).all()
