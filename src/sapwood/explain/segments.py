"""A model's scores in each level or band of some columns."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.explain.cells import groups_of, percent
from sapwood.metrics.base import finite, weight_shares
from sapwood.metrics.expectations import Expectations, expectations, rows_by_code
from sapwood.metrics.paired import Difference
from sapwood.metrics.scored import ScoredRows
from sapwood.metrics.segments import (
    RATES,
    against_the_others,
    biases,
    losses_by_segment,
    rates_of,
    threshold_for,
)
from sapwood.metrics.titles import metric_title
from sapwood.plots.bars import bar_plot
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table, figure, with_error
from sapwood.runtime.errors import SettingError, counted, listed
from sapwood.table.columns import Categorical, Numbers, RawColumn, as_categorical, spelled

if TYPE_CHECKING:
    import polars as pl

OTHERS = "(all others)"

_N_BANDS, _MAX_WHOLE_LEVELS, _MAX_LEVELS = 5, 31, 1000
_RATE_TITLES = ("Flagged", "To highest", "False positive rate", "False negative rate")
_MARK = " *"

Level = dict[str, Any]


class Segments(Displayed, dict[str, dict[str, Level]]):
    """A dict of each column's levels, and of each level's figures, as in the JSON of `--by`."""

    def __init__(
        self, columns: Mapping[str, dict[str, Level]] | None = None, metric: str = "", subject: str = ""
    ) -> None:
        """`metric` is the one to show, and `subject` says what actual and expected are."""
        super().__init__(columns or {})
        self._metric, self._subject = metric, subject

    def to_frame(self) -> "pl.DataFrame":
        """A polars table with a line for each `column` and `level`, in which each metric has a column."""
        import polars as pl

        lines = []
        for column, levels in self.items():
            for name, level in levels.items():
                line = {"column": column, "level": name, "rows": level["rows"]}
                for metric, value in level["metrics"].items():
                    line |= {metric: value, f"{metric}_standard_error": level["standard_errors"][metric]}
                rest = {key: own for key, own in level.items() if not isinstance(own, dict)}
                lines.append(line | rest | {"marked": ", ".join(level["marked"])})
        return pl.DataFrame(lines, infer_schema_length=None)

    def plot(self, column: str | None = None, metric: str | None = None) -> Plot:
        """Draw a metric in each level of one column, with its 95% interval.

        Parameters
        ----------
        column : str, optional
            By default, the first.
        metric : str, optional
            By default, the one that the tables show.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        column, metric = next(iter(self), None) if column is None else column, metric or self._metric
        if column is None or column not in self:
            raise SettingError(f"Draw a column that was given in `by`: {listed(self) or 'there is none'}.")
        levels = list(self[column].values())
        if metric not in levels[0]["metrics"]:
            raise SettingError(f"metric must be one of {listed(levels[0]['metrics'], 20)}, not {metric!r}.")
        values, errors = ([level[key][metric] for level in levels] for key in ("metrics", "standard_errors"))
        sizes = [level["rows"] * (value is not None) for level, value in zip(levels, values, strict=True)]
        return bar_plot(
            f"{metric_title(metric)} by {column}",
            "95% intervals. Red: clearly worse, for its own baseline.",
            metric_title(metric),
            list(self[column]),
            values,
            errors,
            marked=["relative_loss" in level["marked"] for level in levels],
            reference=float(np.dot(sizes, [value or 0 for value in values])) / (sum(sizes) or 1),
        )

    def _display(self) -> Display:
        levels = [level for levels in self.values() for level in levels.values()]
        n_marked = sum(bool(level["marked"]) for level in levels)
        headline = f"{counted(len(levels), 'level')} of {listed(self, 3)}; {n_marked or 'none'} marked."
        return Display(headline if self else "None were asked for.", segment_tables(self))


def segment_tables(segments: Segments) -> list[Table]:
    """One for each column; the last has the note that explains them all."""
    tables = []
    for column, levels in segments.items():
        has_rates = "flagged" in next(iter(levels.values()))
        header = [column, "Rows", metric_title(segments._metric), "Relative loss", "Actual", "Expected"]
        header += _RATE_TITLES if has_rates else ()
        rows = [[name, *_cells(level, segments._metric)] for name, level in levels.items()]
        tables.append(Table(header, rows, range(1, len(header)), f"By {column!r}:"))
    note = (
        f"Actual and expected are {segments._subject}. The relative loss is the model's over that of the "
        "level's own baseline. * marks what chance does not explain, allowing for the number of levels: "
        "actual against expected, or a level against the others."
    )
    return [*tables[:-1], *(last._replace(note=note) for last in tables[-1:])]


def _cells(level: Level, metric: str) -> list[str]:
    texts = {
        "rows": f"{level['rows']:,}",
        "metric": with_error(level["metrics"][metric], level["standard_errors"][metric]),
        "relative_loss": "" if level["relative_loss"] is None else f"{level['relative_loss']:.2f}",
        "actual": figure(level["actual"], 3),
        "expected": figure(level["expected"], 3),
    }
    for key in ("flagged", "flagged_ratio", *RATES[1:]) if "flagged" in level else ():
        texts[key] = "" if level[key] is None else percent(round(level[key], 12))
    return [text + (_MARK if key in level["marked"] else "") for key, text in texts.items()]


def measure_segments(rows: ScoredRows, columns: Mapping[str, RawColumn], metric: str) -> Segments:
    """The marks of all the columns together allow for one false alarm in twenty."""
    found = expectations(rows)
    measured = {name: _measure_levels(rows, found, levels_of(cells)) for name, cells in columns.items()}
    every_level = [pair for levels in measured.values() for pair in levels.values()]
    threshold = threshold_for(test for _, tests in every_level for test in tests.values())
    for level, tests in every_level:
        level["marked"] = [key for key, test in tests.items() if test.p_value < threshold]
    plain = {column: {name: own[0] for name, own in levels.items()} for column, levels in measured.items()}
    return Segments(plain, metric, found.subject)


def levels_of(cells: RawColumn, max_levels: int = _MAX_LEVELS) -> dict[str, np.ndarray]:
    """The rows of each label, or of each band of numbers or dates. The rarest labels of many are pooled."""
    if isinstance(cells, Numbers):
        present = np.unique(cells.values[~cells.missing()])
        if len(present) <= _MAX_WHOLE_LEVELS and (present == np.trunc(1.0 * present)).all():  # months, grades
            cells = as_categorical(cells)
    codes, names = groups_of(cells, _N_BANDS)
    members = rows_by_code(codes)
    order = list(members)
    if isinstance(cells, Categorical):
        labels, places = cells.levels, {label: at for at, label in enumerate(cells.order or ())}
        names = [*map(spelled, labels), names[-1]]  # in full, since they are keys
        keys = [(0, places.get(own, 0), isinstance(own, str), own) for own in labels]
        order.sort(key=lambda code: keys[code] if code < len(keys) else (1,))
    if len(order) > max_levels:
        kept = set(sorted(order, key=lambda code: -len(members[code]))[: max_levels - 1])
        members[len(names)] = np.flatnonzero(~np.isin(codes, list(kept)))
        order, names = [*(code for code in order if code in kept), len(names)], [*names, OTHERS]
    levels, uses = {}, Counter[str]()
    for code in order:  # a label may itself be "missing", and close numbers may be written alike
        uses[name := names[code]] += 1
        levels[name if uses[name] == 1 else f"{name} ({uses[name]})"] = members[code]
    return levels


def _measure_levels(
    rows: ScoredRows, found: Expectations, members: dict[str, np.ndarray]
) -> dict[str, tuple[Level, dict[str, Difference]]]:
    """Each level's figures, and the test of each figure that can be marked."""
    segments, levels = [rows.take(own) for own in members.values()], list[Level]()
    losses = losses_by_segment(segments)
    tests = {
        "relative_loss": [own.excess for own in losses],
        "actual": biases(rows, found, list(members.values())),
    }
    for segment, positions, loss in zip(segments, members.values(), losses, strict=True):
        scores = {metric.name: tuple(estimate) for metric, estimate in segment.estimates()}
        shares = weight_shares(segment.labels)
        levels.append(
            {
                "rows": len(segment),
                "metrics": {name: finite(value) for name, (value, _) in scores.items()},
                "standard_errors": {name: finite(error) for name, (_, error) in scores.items()},
                "relative_loss": finite(loss.ratio.value),
                "actual": finite(shares @ found.actual[positions]),
                "expected": finite(shares @ found.expected[positions]),
            }
        )
    if rows.target.n_classes == 2:
        rates = list(map(rates_of, segments))
        tests |= {key: against_the_others([own[key] for own in rates]) for key in RATES}
        highest = max(own["flagged"].value for own in rates)
        for level, own in zip(levels, rates, strict=True):
            level |= {key: finite(rate.value) for key, rate in own.items()}
            level["flagged_ratio"] = level["flagged"] / highest if highest else None
    return {
        name: (levels[at], {key: own[at] for key, own in tests.items()}) for at, name in enumerate(members)
    }
