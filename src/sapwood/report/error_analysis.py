"""Error analysis: the segments and the single rows on which the model does worst."""

from typing import NamedTuple

import numpy as np

from sapwood.explain.cells import by_kind, cell_texts, percent
from sapwood.explain.segments import OTHERS, levels_of
from sapwood.metrics.segments import losses_by_segment, threshold_for
from sapwood.metrics.titles import metric_title
from sapwood.report.findings import Findings
from sapwood.runtime.display import Table, figure

_MAX_SEGMENTS, _MAX_ROWS, _MAX_COLUMNS_BESIDE = 6, 8, 3
_MAX_COLUMNS_SEARCHED, _MAX_LEVELS = 40, 50
_LEAST_EXCESS = 0.1  # of the baseline's loss; on many rows, far less would be beyond chance


class WorstRow(NamedTuple):
    row: int
    actual: str
    predicted: str
    cells: list[str]


def worst_segments(found: Findings) -> Table:
    """For each column at most one band or label: that in which the model gains least on its own baseline."""
    rows, tried = found.scored_rows, []
    for at in found.ranked[:_MAX_COLUMNS_SEARCHED]:
        if (tested := found.probe.schema.columns[at]).kind != "text":
            levels = levels_of(by_kind(tested, found.probe.cells(at)), _MAX_LEVELS)
            losses = losses_by_segment(map(rows.take, levels.values()))
            tried += [
                (tested.name, name, len(levels[name]), own) for name, own in zip(levels, losses, strict=True)
            ]
    threshold, metric = threshold_for(losses.excess for *_, losses in tried), rows.loss_metric
    clear = [
        (column, name, n_rows, own)
        for column, name, n_rows, own in tried
        if own.excess.p_value < threshold and own.excess.value >= _LEAST_EXCESS and name != OTHERS
    ]
    lines: dict[str, list[str]] = {}
    for column, name, n_rows, own in sorted(clear, key=lambda segment: -segment[-1].excess.value):
        ratios = (f"{ratio:.2f}" for ratio in (own.ratio.value, own.ratio.value - own.excess.value))
        lines.setdefault(
            column, [column, name, f"{n_rows:,}", figure(own.loss, 3), figure(own.baseline, 3), *ratios]
        )
    loss = ("1 - " if metric.higher_is_better else "") + metric_title(metric.name)
    return Table(
        ("Column", "Values", "Rows", loss, "Own baseline", "Ratio", "Elsewhere"),
        list(lines.values())[:_MAX_SEGMENTS],
        range(2, 7),
        "Each segment's baseline is the best constant for it. At a ratio of 1 the model adds nothing.",
        "Chance does not explain these, allowing for the number of segments that were tried.",
    )


def worst_rows(found: Findings) -> tuple[list[str], list[WorstRow]]:
    """The names of the most important columns, and the worst misses with their cells in those."""
    wrong = np.flatnonzero(found.errors)
    rows = wrong[np.argsort(-found.labels.losses(found.predictions)[wrong], kind="stable")[:_MAX_ROWS]]
    columns = found.ranked[:_MAX_COLUMNS_BESIDE]
    cells = [cell_texts(found.probe.cells(column), rows) for column in columns]
    misses = []
    for line, (row, own) in enumerate(zip(rows, found.predictions[rows], strict=True)):
        code = found.predicted_codes[row]
        predicted = f"{found.classes[code]} ({percent(own[code])})" if found.classes else found.amount(own[0])
        misses.append(
            WorstRow(
                int(found.row_numbers[row]), found.answer(row), predicted, [texts[line] for texts in cells]
            )
        )
    return [found.probe.schema.columns[column].name for column in columns], misses
