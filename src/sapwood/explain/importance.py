"""Permutation importance: how much worse a model does when one column is shuffled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sapwood.explain.labels import EvaluationLabels
from sapwood.explain.probe import Probe
from sapwood.metrics.titles import metric_title
from sapwood.plots.bars import bar_plot
from sapwood.plots.document import Plot
from sapwood.runtime import progress
from sapwood.runtime.display import Display, Displayed, Table, figure, with_error
from sapwood.runtime.errors import counted, listed

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Displayed):
    """What `permutation_importance` returns.

    Attributes
    ----------
    columns : list of str
        The input columns, in their order at fit.
    values : ndarray
        For each column, how much `metric` worsens when it is shuffled; 0 for one that the model never uses.
    standard_errors : ndarray
        How far each value would move on another sample of as many rows.
    metric : "log_loss", "rmse", "reconstruction_error", "ndcg_at_10" or "harrell_c"
    loss : float
        The metric with nothing shuffled.
    """

    columns: list[str]
    values: np.ndarray
    standard_errors: np.ndarray
    metric: str
    loss: float

    def to_frame(self) -> "pl.DataFrame":
        """A polars table with each `column`'s `importance` and `standard_error`, the most important first."""
        import polars as pl

        columns = {"column": self.columns, "importance": self.values, "standard_error": self.standard_errors}
        return pl.DataFrame(columns)[self._ranked()]

    def plot(self) -> Plot:
        """Draw the largest values. The result has `svg` and `save(path)`, and notebooks display it."""
        ranked = self._ranked()
        return bar_plot(
            "Permutation importance",
            "The lines are 95% intervals.",
            f"{metric_title(self.metric)}, worse by",
            [self.columns[at] for at in ranked],
            self.values[ranked],
            self.standard_errors[ranked],
        )

    def _ranked(self) -> list[int]:
        return list(np.argsort(-self.values, kind="stable").tolist())

    def _display(self) -> Display:
        rows = [
            (self.columns[at], with_error(self.values[at], self.standard_errors[at])) for at in self._ranked()
        ]
        first = listed([name for name, _ in rows[:3]])
        title = f"With nothing shuffled, {metric_title(self.metric)} is {figure(self.loss)}."
        table = Table(("Shuffled column", "Worse by"), rows, (1,), title, "± is one standard error.")
        return Display(f"Of {counted(len(rows), 'column')}, the most important: {first}.", [table])


def permutation_importance(
    probe: Probe, labels: EvaluationLabels, columns: Sequence[int], n_repeats: int, seed: int
) -> Importance:
    """Shuffle each of `columns` in turn. All get the same shuffles, so their order does not matter."""
    if labels.task is not None:
        return _falls_in_order(probe, labels, columns, n_repeats, seed)
    before = labels.losses(probe.predictions())
    metric = labels.metric.name if labels.targets else "reconstruction_error"
    loss, is_rooted = labels.mean(before)[0], metric == "rmse"
    values, errors = np.zeros((2, len(probe.schema.columns)))
    for done, column in enumerate(columns, 1):
        random, rises = np.random.default_rng(seed), np.zeros(probe.n_rows)
        for _ in range(n_repeats):
            shuffled = probe.predictions_from(column, probe, random.permutation(probe.n_rows))
            rises += labels.losses(shuffled) - before
        rises /= n_repeats
        if is_rooted:  # the delta method: each row's share in the difference of two square roots
            roots = math.sqrt(max(loss + labels.mean(rises)[0], 0)), math.sqrt(loss)
            rises = (before + rises) / (roots[0] or 1) - before / (roots[1] or 1)
        values[column], errors[column] = labels.mean(rises)
        progress.report("Shuffling columns", done, len(columns))
    names = [column.name for column in probe.schema.columns]
    if is_rooted:
        return Importance(names, values, errors / 2, metric, math.sqrt(loss))
    return Importance(names, values, errors, metric, loss)


def pooled_importance(folds: Sequence[Importance], weights: Sequence[float]) -> Importance:
    """The mean over folds, each of which was measured on rows of its own with this total weight."""
    shares = np.divide(weights, sum(weights))
    # A fold without a pair of rows to order has no value.
    values = shares @ np.nan_to_num([fold.values for fold in folds])
    errors = np.sqrt(shares**2 @ np.square([fold.standard_errors for fold in folds]))
    loss = float(shares @ [fold.loss for fold in folds])
    return Importance(folds[0].columns, values, errors, folds[0].metric, loss)


def _falls_in_order(
    probe: Probe, labels: EvaluationLabels, columns: Sequence[int], n_repeats: int, seed: int
) -> Importance:
    """For a metric that compares rows, and so is no mean of a loss for each."""
    assert labels.task is not None
    metric, own = labels.task.metric, labels.first
    value, influences = metric.influences(own, probe.predictions()[:, 0])
    values, errors = np.zeros((2, len(probe.schema.columns)))
    for done, column in enumerate(columns, 1):
        random, changes = np.random.default_rng(seed), np.zeros(probe.n_rows)
        for _ in range(n_repeats):
            scores = probe.predictions_from(column, probe, random.permutation(probe.n_rows))
            after, shuffled = metric.influences(own, scores[:, 0])
            values[column] += (value - after) / n_repeats
            changes += (influences - shuffled) / n_repeats
        error = metric.error_from(changes, own, labels.groups)
        errors[column] = math.nan if error is None else error
        progress.report("Shuffling columns", done, len(columns))
    return Importance([column.name for column in probe.schema.columns], values, errors, metric.name, value)
