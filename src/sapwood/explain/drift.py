"""Drift: how far each column of new rows has moved from a model's training summary."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapwood.explain.cells import cell_text, decoded, percent, rounded
from sapwood.model.training_summary import (
    NOTE,
    category_bins,
    category_counts,
    column_values,
    ordered_counts,
    predictions_from,
)
from sapwood.runtime.errors import DataError, SapwoodError, counted, listed
from sapwood.runtime.threads import row_ranges, thread_count
from sapwood.table.encoding import encode
from sapwood.table.schema import Column
from sapwood.table.target import output_names

NO_SUMMARY = (
    "The model holds no summary of its training columns, so drift cannot be measured. "
    "Only a model that this release of Sapwood fitted to a table has one."
)

_MIN_PSI = 0.1
_FALSE_ALARM_RATE = 0.001  # a bound for the whole table
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class ColumnDrift:
    """How far one column has moved.

    Attributes
    ----------
    psi : float
        The population stability index of the new rows against the training rows.
    drifted : bool
        Whether `psi` is at least 0.1 and the change is too large to be chance.
    importance : float or None
        The column's share of what the model relies on; None where that is unknown.
    change : str
        The values whose share of the rows changed most, in words.
    """

    psi: float
    drifted: bool
    importance: float | None
    change: str


@dataclass(frozen=True)
class Drift:
    """What `drift` returns.

    Attributes
    ----------
    columns : dict
        Each column's name, and its `psi`, `drifted`, `importance` and `change`. Drifted columns come first,
        and within each group those with the largest PSI times importance.
    predictions : dict
        The mean prediction on the training rows and on the new rows, as a pair, for the positive class, or
        else for each class or target. It leaves out any offset or exposure.
    n_rows : int
        The number of new rows.
    """

    columns: dict[str, ColumnDrift]
    predictions: dict[Any, tuple[float, float]]
    n_rows: int
    _shift: str = field(repr=False)

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that drifted, in the order of `columns`."""
        return [name for name, own in self.columns.items() if own.drifted]

    def to_dict(self) -> dict[str, Any]:
        """The object that `sapwood drift --json` prints."""
        return {"columns": {name: {"psi": o.psi, "drifted": o.drifted} for name, o in self.columns.items()}}

    def __str__(self) -> str:
        rows = counted(self.n_rows, "row")
        if not self.drifted:
            return f"No column drifted from training in {rows}. {self._shift}".rstrip()
        share = f"{len(self.drifted):,} of {counted(len(self.columns), 'column')}"
        return f"{share} drifted from training in {rows}: {listed(self.drifted, 5)}. {self._shift}".rstrip()


def drift_lines(drift: Drift, max_lines: int, *, only_drifted: bool = False) -> list[tuple[str, ...]]:
    """A table with its header, for the terminal and the report."""
    lines = [
        (
            name,
            "yes" if own.drifted else "no",
            f"{own.psi:.2f}",
            "" if own.importance is None else percent(own.importance),
            own.change if own.drifted else "",
        )
        for name, own in drift.columns.items()
        if own.drifted or not only_drifted
    ]
    return [("Column", "Drifted", "PSI", "Importance", "Largest change"), *lines[:max_lines]]


def drift_if_summarised(model: Any, table: Any) -> Drift | None:
    return measure_drift(model, [table]) if NOTE in model.notes else None


def measure_drift(model: Any, tables: Iterable[Any], n_jobs: int | None = None) -> Drift:
    """The drift of the rows of all the tables together, which are read one at a time."""
    if NOTE not in model.notes:
        raise SapwoodError(NO_SUMMARY)
    summary, schema = model.notes[NOTE], model.schema
    histograms = {
        own["column"]: _Histograms(schema.columns[own["column"]], own)
        for own in summary["columns"]
        if not schema.columns[own["column"]].set_aside
    }
    before, totals, n_rows = _training_predictions(model, summary), np.zeros(1), 0
    if before is None:  # members that are not Sapwood's need columns that no schema can encode
        columns = [
            own if at in histograms else replace(own, set_aside="not summarised")
            for at, own in enumerate(schema.columns)
        ]
        schema = replace(schema, columns=tuple(columns))
    for table in tables:
        rows = encode(schema, table, quiet=True)
        n_rows += rows.n_rows
        for bounds in row_ranges(rows.n_rows, _BLOCK_CELLS // max(len(histograms), 8)):
            block = rows.take(slice(*bounds))
            for own, values in zip(histograms.values(), column_values(block, list(histograms)), strict=True):
                own.add(values)
            if before is not None:
                scores = model.encoded_scores(block, thread_count(n_jobs))
                totals = totals + predictions_from(model, scores).sum(axis=0)
    if not n_rows:
        raise DataError("The table has no rows.")

    def rank(item: tuple[str, ColumnDrift]) -> tuple[bool, float, float]:
        own = item[1]
        importance = 1 / len(histograms) if own.importance is None else own.importance
        return not own.drifted, -own.psi * importance, -own.psi

    found = [(own.column.name, own.compare(len(histograms))) for own in histograms.values()]
    means = {} if before is None else _named_means(model, before, totals / n_rows)
    return Drift(dict(sorted(found, key=rank)), means, n_rows, _shift_sentence(model, means) if means else "")


class _Histograms:
    """One column's counts in training and in the new rows, over the same bins."""

    def __init__(self, column: Column, saved: dict[str, Any]) -> None:
        self.column, self._saved, self._is_category = column, saved, column.kind == "category"
        self._bins = category_bins(column) if self._is_category else np.array(saved["edges"])
        self._new = np.zeros(len(saved["counts"]))

    def add(self, values: np.ndarray) -> None:
        if self._is_category:
            self._new += category_counts(self._bins, values)
        else:
            self._new += ordered_counts(self._bins, np.sort(values))

    def compare(self, n_columns: int) -> ColumnDrift:
        old, new = self._expected_counts(), self._new
        old_shares, new_shares = old / old.sum(), new / new.sum()
        # An empty bin counts as half a row, or as the other side's share if that is less.
        p = np.where(old > 0, old_shares, np.minimum(0.5 / old.sum(), new_shares))
        q = np.where(new > 0, new_shares, np.minimum(0.5 / new.sum(), old_shares))
        terms = (q - p) * np.log(np.divide(q, p, out=np.ones(len(p)), where=p > 0))
        psi, largest = float(terms.sum()), int(terms.argmax())

        # A test for each bin and for all values up to each edge, with Bonferroni's correction.
        events = np.array([old, new])
        if not self._is_category:
            events = np.hstack([events, events.cumsum(axis=1)[:, 1:-2]])
        evidence = _log_likelihood_ratios(events, np.array([[old.sum()], [new.sum()]])).max()
        is_significant = evidence > math.log(2 * events.shape[1] * n_columns / _FALSE_ALARM_RATE)
        change = f"{percent(old_shares[largest])} in training, {percent(new_shares[largest])} now"
        return ColumnDrift(
            psi,
            bool(is_significant and psi >= _MIN_PSI),
            self._saved.get("importance"),
            f"{self._bin_name(largest)}: {change}" if psi else "",
        )

    def _expected_counts(self) -> np.ndarray:
        """Fresh rows bring unseen categories about as often as training saw one only once (Good, 1953)."""
        counts = np.array(self._saved["counts"], np.float64)
        if self._is_category and (singletons := np.array(self._saved["singletons"])).any():
            unseen = min(singletons.sum(), counts.sum() * self._new[-1] / self._new.sum())
            counts -= singletons * (unseen / singletons.sum())
            counts[-1] += unseen
        return counts

    def _bin_name(self, at: int) -> str:
        if self._is_category:
            if at >= self._bins[-2]:
                return "missing" if at == self._bins[-2] else "unseen categories"
            first, *others = np.flatnonzero(self._bins == at).tolist()
            return cell_text(self.column.categories[first]) + f" and {len(others):,} more" * bool(others)
        n_edges = len(self._bins)
        if at > n_edges:
            return "missing"
        column = Column("", "number", "integer") if self.column.kind == "text" else self.column
        low, high = map(cell_text, decoded(column, self._bins.take([at - 1, at], mode="clip")))
        if at in (0, n_edges):
            name = f"above {high}" if at else f"below {low}"
        else:
            name = high if low == high else f"{'above ' * (at > 1)}{low}, up to {high}"
        return name + " words" * (self.column.kind == "text")


def _log_likelihood_ratios(events: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Half the G statistic of each event's 2 x 2 table. Chance exceeds x with a probability under exp(-x)."""
    observed = np.array([events, totals - events]).clip(0)
    expected = observed.sum(axis=1, keepdims=True) * totals / totals.sum()
    ratios = np.divide(observed, expected, out=np.ones(observed.shape), where=observed > 0)
    return np.asarray((observed * np.log(ratios)).sum(axis=(0, 1)))


def _training_predictions(model: Any, summary: dict[str, Any]) -> np.ndarray | None:
    if "scores" in summary:
        predictions = predictions_from(model, np.array(summary["scores"]))
        return np.asarray(np.average(predictions, 0, summary["score_rows"]))
    return np.array(summary["predictions"]) if "predictions" in summary else None


def _named_means(model: Any, before: np.ndarray, after: np.ndarray) -> dict[Any, tuple[float, float]]:
    means = list(
        zip(output_names(model.targets), zip(before.tolist(), after.tolist(), strict=True), strict=True)
    )
    is_binary = len(model.targets) == 1 and model.target.n_classes == 2
    return dict([means[model.target.positive]] if is_binary else means)


def _shift_sentence(model: Any, means: dict[Any, tuple[float, float]]) -> str:
    name, (before, after) = max(means.items(), key=lambda item: abs(item[1][1] - item[1][0]))
    if model.target.classes is not None:
        return (
            f"The mean probability of {cell_text(name)} is {percent(round(after, 12))}, "
            f"against {percent(round(before, 12))} in training."
        )
    subject = f" of {name}" * (len(means) > 1) + "".join(
        f" without the {own}" for own, _ in model.schema.offsets
    )
    return f"The mean prediction{subject} is {rounded(after)}, against {rounded(before)} in training."
