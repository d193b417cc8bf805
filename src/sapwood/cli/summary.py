"""What `train` and `evaluate` print: the columns as they were understood, and the scores."""

import json
import math
from collections.abc import Sequence
from typing import Any

from sapwood.cli.terminal import say, show_table
from sapwood.learn.scores import Score
from sapwood.model.predictor import Model
from sapwood.runtime.errors import counted, listed
from sapwood.table.schema import Column

_MOST_COLUMNS_SHOWN = 100
_METRIC_NAMES = {"accuracy": "Accuracy", "log_loss": "Log-loss", "r2": "R2"}
_NUMBER_DETAILS = {"integer": "whole numbers", "boolean": "true or false", "duration": "durations"}


def show_target(model: Model, name: str, rows: int) -> None:
    classes = model.target.classes
    task = "regression" if classes is None else f"classification into {listed(classes.tolist())}"
    say(f"Target {name!r}: {task}; {counted(rows, 'row')}")


def show_columns(model: Model) -> None:
    columns = model.schema.columns
    # In a wide table, the columns that are not plain numbers are the ones to check.
    telling = sorted(columns, key=lambda column: not column.set_aside and column.kind == "number")
    shown = {column.name for column in telling[:_MOST_COLUMNS_SHOWN]}
    rows = [(column.name, column.kind, _detail(column)) for column in columns if column.name in shown]
    say()
    show_table([("Column", "Kind", ""), *rows])
    if len(columns) > len(rows):
        say(f"  ...and {len(columns) - len(rows):,} more; --json lists them all.")


def show_scores(scores: Sequence[Score], heading: str) -> None:
    rows = [("", "Model", "Standard error", "No skill", "")]
    for score in scores:
        error = "" if score.standard_error is None else _rounded(score.standard_error, 2)
        better = "higher is better" if score.higher_is_better else "lower is better"
        name = _METRIC_NAMES.get(score.name, score.name.upper())
        rows.append((name, _rounded(score.value), error, _rounded(score.baseline), better))
    say()
    say(heading)
    show_table(rows)


def show_leaderboard(candidates: Sequence[Any], task: str) -> None:
    metric = "Log-loss" if task == "classification" else "RMSE"
    rows = [(own.name, _rounded(own.loss), f"{own.weight:.0%}", f"{own.seconds:.1f}") for own in candidates]
    say()
    say("What was tried, on rows that also chose the rounds and the weights, so a little flattered:")
    show_table([("Candidate", metric, "Weight", "Seconds"), *rows])


def show_json(model: Model, target: str, rows: int, scores: Sequence[Score], **more: Any) -> None:
    classes, columns = model.target.classes, model.schema.columns
    summary = {
        "target": target,
        "task": "regression" if classes is None else "classification",
        "classes": None if classes is None else classes.tolist(),
        "rows": rows,
        "columns": {column.name: column.kind for column in columns},
        "set_aside": {column.name: column.set_aside for column in columns if column.set_aside},
        "metrics": {score.name: _finite(score.value) for score in scores},
        "standard_errors": {score.name: _finite(score.standard_error) for score in scores},
        "baseline": {score.name: _finite(score.baseline) for score in scores},
    }
    print(json.dumps(summary | more))


def _detail(column: Column) -> str:
    if column.set_aside:
        return f"set aside: {column.set_aside}"
    if column.kind == "category":
        labels = [label[:24] if isinstance(label, str) else label for label in column.categories]
        details = [listed(labels, 3)]
    else:
        details = [_NUMBER_DETAILS.get(column.dtype, "")]
    return "; ".join(filter(None, [*details, "some missing" if column.has_missing else ""]))


def _rounded(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
