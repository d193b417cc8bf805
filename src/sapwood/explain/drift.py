"""Drift: how far each column of new rows has moved from a model's training summary."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.explain.cells import cell_text, percent, rounded
from sapwood.explain.column_changes import Tally, tally_of
from sapwood.model.fitted import FittedModel
from sapwood.model.training_summary import column_values, predictions_from
from sapwood.plots.bars import bar_plot
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table
from sapwood.runtime.errors import DataError, SapwoodError, counted, listed
from sapwood.runtime.threads import row_ranges, thread_count
from sapwood.table.encoding import encode
from sapwood.table.inference import column_positions
from sapwood.table.target import output_names

if TYPE_CHECKING:
    import polars as pl

NO_SUMMARY = (
    "The model holds no summary of its training columns, so drift cannot be measured. "
    "Only a model that this release of Sapwood fitted to a table has one."
)

_FALSE_ALARM_RATE = 0.001  # a bound for the whole table
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class ColumnDrift:
    """How far one column has moved.

    Attributes
    ----------
    psi : float
        The population stability index of the new rows against the training rows. Where the drift lies in
        a part of the column, such as its values other than 0, it is that part's.
    drifted : bool
        Whether the change is large (`psi` is at least 0.1, or categories vanished) and cannot be chance.
    importance : float or None
        The column's share of what the model relies on; None where that is unknown.
    change : str
        The values whose share of the rows changed most, in words.
    """

    psi: float
    drifted: bool
    importance: float | None
    change: str


@dataclass(frozen=True, repr=False)
class Drift(Displayed):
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

    def to_frame(self) -> "pl.DataFrame":
        """A polars table with each `column`'s `psi`, `drifted`, `importance` and `change`."""
        import polars as pl

        types = {"column": str, "psi": float, "drifted": bool, "importance": float, "change": str}
        return pl.DataFrame([{"column": name} | asdict(own) for name, own in self.columns.items()], types)

    def plot(self) -> Plot:
        """Draw each column's PSI. The result has `svg` and `save(path)`, and notebooks display it."""
        changes = self.columns.values()
        return bar_plot(
            "Drift from the training rows",
            "Red columns have drifted.",
            "Population stability index",
            list(self.columns),
            [own.psi for own in changes],
            marked=[own.drifted for own in changes],
        )

    def __str__(self) -> str:
        return f"{self._headline()} {self._shift}".rstrip()

    def _display(self) -> Display:
        header, *rows = drift_lines(self, len(self.columns))
        return Display(self._headline(), [self._shift, Table(header, rows, (2, 3))])

    def _headline(self) -> str:
        rows = counted(self.n_rows, "row")
        if not self.drifted:
            return f"No column drifted from training in {rows}."
        share = f"{len(self.drifted):,} of {counted(len(self.columns), 'column')}"
        return f"{share} drifted from training in {rows}: {listed(self.drifted, 5)}."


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


def drift_if_summarised(model: FittedModel, table: Any) -> Drift | None:
    return measure_drift(model, [table]) if model.facts.summary else None


def measure_drift(
    model: FittedModel, tables: Iterable[Any], n_jobs: int | None = None, ignore: Any = None
) -> Drift:
    """The drift of the rows of all the tables together, which are read one at a time."""
    if not model.facts.summary:
        raise SapwoodError(NO_SUMMARY)
    summary, schema = model.facts.summary, model.schema
    ignored = set() if ignore is None else _ignored_positions(model, ignore)
    summarised = {saved["column"]: saved for saved in summary["columns"]}
    tallies = {
        at: tally_of(schema.columns[at], saved)
        for at, saved in summarised.items()
        if not schema.columns[at].set_aside and at not in ignored
    }
    before, totals, n_rows = _training_predictions(model, summary), np.zeros(1), 0
    if before is None:  # members that are not Sapwood's need columns that no schema can encode
        columns = [
            own if at in tallies else replace(own, set_aside="not summarised")
            for at, own in enumerate(schema.columns)
        ]
        schema = replace(schema, columns=tuple(columns))
    for table in tables:
        rows = encode(schema, table, quiet=True)
        n_rows += rows.n_rows
        for bounds in row_ranges(rows.n_rows, _BLOCK_CELLS // max(len(tallies), 8)):
            block = rows.take(slice(*bounds))
            for at, values in zip(tallies, column_values(block, list(tallies)), strict=True):
                tallies[at].add(values, block.texts.get(at))
            if before is not None:
                scores = model.encoded_scores(block, thread_count(n_jobs))
                totals = totals + predictions_from(model, scores).sum(axis=0)
    if not n_rows:
        raise DataError("The table has no rows.")

    def rank(item: tuple[str, ColumnDrift]) -> tuple[bool, float, float]:
        own = item[1]
        importance = 1 / len(tallies) if own.importance is None else own.importance
        return not own.drifted, -own.psi * importance, -own.psi

    found = [(tally.column.name, _column_drift(tally, len(tallies))) for tally in tallies.values()]
    means = {} if before is None else _named_means(model, before, totals / n_rows)
    return Drift(dict(sorted(found, key=rank)), means, n_rows, _shift_sentence(model, means) if means else "")


def _ignored_positions(model: FittedModel, ignore: Any) -> set[int]:
    """A column of the training file that the model does not read may be named too."""
    names = [column.name for column in model.schema.columns]
    unread = {
        *(model.facts.file_columns or ()),
        *(target.name for target in model.targets),
    }
    unread -= {*names, None}
    chosen = ignore if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    return set(column_positions([item for item in chosen if item not in unread], names, "ignore"))


def _column_drift(tally: Tally, n_columns: int) -> ColumnDrift:
    changes = list(tally.changes())
    needed = math.log(len(changes) * n_columns / _FALSE_ALARM_RATE)  # Bonferroni's correction
    real = [change for change in changes if change.is_large and change.evidence > needed]
    shown = real or changes[:1]
    clearest = min(shown, key=lambda change: change.is_vague)
    return ColumnDrift(shown[0].psi, bool(real), tally.saved.get("importance"), clearest.text)


def _training_predictions(model: FittedModel, summary: dict[str, Any]) -> np.ndarray | None:
    if "scores" in summary:
        predictions = predictions_from(model, np.array(summary["scores"]))
        return np.asarray(np.average(predictions, 0, summary["score_rows"]))
    return np.array(summary["predictions"]) if "predictions" in summary else None


def _named_means(model: FittedModel, before: np.ndarray, after: np.ndarray) -> dict[Any, tuple[float, float]]:
    means = list(
        zip(output_names(model.targets), zip(before.tolist(), after.tolist(), strict=True), strict=True)
    )
    is_binary = len(model.targets) == 1 and model.target.n_classes == 2
    return dict([means[model.target.positive]] if is_binary else means)


def _shift_sentence(model: FittedModel, means: dict[Any, tuple[float, float]]) -> str:
    name, (before, after) = max(means.items(), key=lambda item: abs(item[1][1] - item[1][0]))
    if model.target.classes is not None:
        return (
            f"The mean probability of {cell_text(name)} is {percent(round(after, 12))}, "
            f"against {percent(round(before, 12))} in training."
        )
    subject = f" of {name}" if len(means) > 1 else ""
    subject += "".join(f" without the {kind}" for kind, _ in model.schema.offsets)
    return f"The mean prediction{subject} is {rounded(after)}, against {rounded(before)} in training."
