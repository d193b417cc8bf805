"""Deciding whether a target is a class or an amount."""

import polars as pl

from sapwood.runtime.errors import DataError, warn

_MOST_NUMBERED_CLASSES = 10
_FEWEST_ROWS_A_CLASS = 5


def infer_task(y: pl.Series) -> str:
    """Words are classes; so are two whole numbers, or a few that each come up again and again."""
    distinct = y.n_unique()
    if y.dtype.is_numeric():
        if not _is_whole(y) or distinct > max(2, min(_MOST_NUMBERED_CLASSES, len(y) // _FEWEST_ROWS_A_CLASS)):
            return "regression"
        if distinct > 2:
            warn(
                f"The {distinct} whole numbers in {y.name!r} are taken as classes; "
                "pass --task regression if they are amounts."
            )
    elif y.dtype == pl.String and distinct > max(20, len(y) // 2):
        raise DataError(
            f"The target {y.name!r} is text with {distinct:,} different values in {len(y):,} rows, such as "
            f"{y[0][:40]!r}; pass --task classification if those really are classes."
        )
    return "classification"


def target_for(task: str, y: pl.Series) -> pl.Series:
    """The target in the type that the task's estimator takes."""
    if not (y.dtype.is_numeric() or y.dtype in (pl.String, pl.Boolean)):
        raise DataError(f"The target {y.name!r} holds {y.dtype.base_type()} values, not numbers or classes.")
    if y.n_unique() == 1:
        warn(f"The target {y.name!r} is {y[0]!r} in every row, so there is nothing to learn.")
    if task == "classification":
        return y.cast(pl.Int64 if _is_whole(y) else pl.String) if y.dtype.is_float() else y
    if y.dtype == pl.String:
        words = y.filter(y.cast(pl.Float64, strict=False).is_null())
        if len(words):
            raise DataError(f"Regression needs numbers, but the target {y.name!r} has {words[0][:40]!r}.")
    return y.cast(pl.Float64)


def _is_whole(y: pl.Series) -> bool:
    return y.dtype.is_integer() or ((y == y.floor()) & (y.abs() < 2.0**53)).all()
