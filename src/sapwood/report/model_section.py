"""The sections on the model: columns, leaderboard, rules, feature importance and partial dependence."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.explain.cells import cell_text, percent, rounded
from sapwood.explain.dependence import Dependence
from sapwood.plots.axes import Axis, label_axis, number_axis
from sapwood.plots.inline import Chart, Series
from sapwood.report.findings import Findings, SmallTree
from sapwood.report.quality import colours_for
from sapwood.runtime.errors import shortened
from sapwood.table.schema import Column

_MAX_COLUMNS, _MAX_BARS, _MAX_LINES, _MAX_LABELS = 200, 12, 4, 10
_MAX_CONDITION_LENGTH = 160
_NUMBER_DETAILS = {"integer": "whole numbers", "boolean": "true or false", "duration": "durations"}


class Bar(NamedTuple):
    """A bar from `start`, `length` long, both in percent of the room for bars."""

    start: float
    length: float
    is_negative: bool


def bars_for(amounts: Sequence[float], *, stacked: bool = False) -> list[Bar]:
    """Each bar starts at zero or, if `stacked`, where the one before it ends."""
    ends = np.nan_to_num(np.cumsum(amounts) if stacked else np.array(amounts, np.float64))
    starts = np.append(0, ends[:-1])[: len(ends)] * stacked
    low, span = ends.min(initial=0), (ends.max(initial=0) - ends.min(initial=0)) / 100 or 1
    return [
        Bar(round((min(start, end) - low) / span, 1), round(abs(end - start) / span, 1), end < start)
        for start, end in zip(starts, ends, strict=True)
    ]


def column_lines(found: Findings) -> list[tuple[Column, str]]:
    """Columns with their notes: those set aside, then the rest from the most important."""
    columns, rank = found.probe.schema.columns, {column: at for at, column in enumerate(found.ranked)}
    order = sorted(
        range(len(columns)), key=lambda at: -1 if columns[at].set_aside else rank.get(at, len(rank))
    )
    roles = {at: f"The {kind}" for at, kind in found.probe.schema.offset_columns.items()}
    return [(columns[at], roles.get(at) or _detail(columns[at])) for at in order[:_MAX_COLUMNS]]


def _detail(column: Column) -> str:
    if column.set_aside:
        return f"Set aside: {column.set_aside}"
    more = len(column.categories) - 4
    examples = ", ".join(shortened(cell_text(level), 24) for level in column.categories[:4])
    details = [
        examples + (f" and {more:,} more" if more > 0 else "") or _NUMBER_DETAILS.get(column.dtype),
        column.zone,
        "some missing" if column.has_missing else "",
    ]
    return "; ".join(filter(None, details))


def leaderboard_lines(found: Findings) -> list[tuple[str, str, Bar, str, str]]:
    entries = sorted(found.leaderboard, key=lambda entry: entry.loss)
    return [
        (
            "Baseline" if own.name == "No skill" else own.name,
            rounded(own.loss, entries[0].loss / 10),
            bar,
            percent(own.weight) if own.weight else "",
            f"{own.seconds:.1f}",
        )
        for own, bar in zip(entries, bars_for([entry.loss for entry in entries]), strict=True)
    ]


def _history_chart(history: dict[str, dict[str, np.ndarray]]) -> Chart | None:
    """Boosting's curves of the metric that stops it, which is the last one recorded."""
    metric = list(history["train"])[-1]
    curves = {
        "training" if rows == "train" else rows.replace("_", " "): own[metric]
        for rows, own in history.items()
    }
    if len(steps := np.arange(1, len(curves["training"]) + 1)) < 2:
        return None
    lines = [Series(steps, curve, "line", at, name) for at, (name, curve) in enumerate(curves.items())]
    caption = (
        "A widening gap between the curves is overfitting."
        if len(lines) > 1
        else "The fit had no validation rows."
    )
    rounds, values = number_axis("Round", [0, max(len(steps), 5)]), number_axis(metric, *curves.values())
    return Chart("Training curve", caption, rounds, values, lines[:_MAX_LINES])


def training_chart(found: Findings) -> Chart | None:
    if found.history:
        return _history_chart(found.history)
    if found.curve is None or len(found.curve) < 2:
        return None
    step = "Round" if found.is_trees or found.leaderboard else "Epoch"
    steps, best = np.arange(1, len(found.curve) + 1), int(np.nan_to_num(found.curve, nan=np.inf).argmin())
    return Chart(
        "Training curve",
        f"The loss on validation rows was lowest at {step.lower()} {best + 1:,}.",
        number_axis(step, [0, max(len(steps), 5)]),
        number_axis("Validation loss", found.curve),
        [Series(steps, found.curve), Series(steps[[best]], found.curve[[best]], "dots", 1)],
    )


def rule_lines(found: Findings, small_tree: SmallTree) -> list[tuple[list[str], str, int, str]]:
    """Each rule's conditions and outcome, the scored rows that meet it, and what was true of them."""
    lines, classes = [], found.labels.targets[0].classes
    for rule in small_tree.rules:
        rows = small_tree.rows[small_tree.leaves == rule.leaf]
        labels, y, actual = found.labels.take(rows), found.y[rows], ""
        if len(rows) and classes is None and labels.task is None:
            actual = found.amount(labels.mean(y)[0])
        elif len(rows) and classes is not None:
            actual = percent(round(labels.mean(y == classes.tolist().index(rule.prediction))[0], 12))
        conditions = [shortened(condition, _MAX_CONDITION_LENGTH) for condition in rule.conditions]
        outcome = found.amount(rule.prediction) if classes is None else rule.outcome
        lines.append((conditions, outcome, len(rows), actual))
    return lines


def importance_lines(found: Findings) -> list[tuple[str, Bar, str, str]]:
    importance, shown = found.importance, found.ranked[:_MAX_BARS]
    values, errors = importance.values[shown], importance.standard_errors[shown]
    scale = float(np.abs(values).max(initial=0))
    return [
        (
            importance.columns[column],
            bar,
            rounded(value, scale, "+"),
            rounded(2 * error, scale) if error > 0 else "",
        )
        for column, bar, value, error in zip(shown, bars_for(values.tolist()), values, errors, strict=True)
    ]


def effect_charts(found: Findings) -> list[Chart]:
    """All on one scale, so that a flat effect looks flat."""
    if not found.dependences:
        return []
    outputs, label = np.array([found.target.positive * (len(found.classes) == 2)]), "Average prediction"
    if len(found.classes) > 2:
        moves = np.max([np.ptp(own.average, axis=0) for own in found.dependences], axis=0)
        outputs, label = np.sort(np.argsort(-moves, kind="stable")[:_MAX_LINES]), "Average probability"
    elif found.classes:
        label = f"Probability of {shortened(found.positive_name, 14)}"
    averages = (own.average[:, outputs] for own in found.dependences)
    level = number_axis(label, *averages, as_percent=bool(found.classes))
    return [_effect_chart(found, own, outputs, level) for own in found.dependences]


def _effect_chart(found: Findings, effect: Dependence, outputs: np.ndarray, level: Axis) -> Chart:
    several = len(outputs) > 1
    looks = [
        (colour, found.classes[output] if several else "")
        for output, colour in zip(outputs, colours_for(found, outputs) if several else [0], strict=True)
    ]
    averages, known = effect.average[:, outputs], [value for value in effect.grid if value is not None]
    kinds = {column.name: column.kind for column in found.probe.schema.columns}
    if kinds[effect.column] == "category" or len(known) < 3 or isinstance(known[0], str):
        rows = np.arange(min(len(averages), _MAX_LABELS))
        rows = rows[np.argsort(-averages[rows, 0], kind="stable")] if len(known) > 2 else rows
        dots = [
            Series(own[rows], np.arange(len(rows)), "dots", *look)
            for own, look in zip(averages.T, looks, strict=True)
        ]
        caption = f"The {len(rows)} most frequent values." if len(averages) > len(rows) else ""
        return Chart(
            effect.column, caption, level, label_axis([cell_text(effect.grid[row]) for row in rows]), dots
        )
    places = np.array([_place(value, known[0]) for value in known])
    across = number_axis("", places)
    if not isinstance(known[0], int | float) or places[0] != known[0]:
        across = across._replace(ticks=[(places[at], shortened(cell_text(known[at]), 20)) for at in (0, -1)])
    lines = [
        Series(places, own[: len(known)], "line", *look) for own, look in zip(averages.T, looks, strict=True)
    ]
    caption = ""
    if len(known) < len(averages):
        text = percent if found.classes else found.amount
        if_missing = (
            f"{name} {text(value)}".strip() for value, (_, name) in zip(averages[-1], looks, strict=True)
        )
        caption = f"Where it is missing: {', '.join(if_missing)}."
    return Chart(effect.column, caption, across, level, lines)


def _place(value: Any, first: Any) -> float:
    """The axis position of a number, a date or a duration."""
    if isinstance(value, float) or (isinstance(value, int) and abs(first) < 2**53):
        return float(value)
    if isinstance(value, int):
        return float(value - first)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(np.array(value, "m8[us]").astype(np.float64))
    clock = value.replace(tzinfo=None) if isinstance(value, datetime.datetime) else value
    return float(np.array(clock, "M8[us]").astype(np.float64))
