"""The work of `compare`, and what it returns."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sapwood.explain.cells import cell_text, percent
from sapwood.metrics.base import finite
from sapwood.metrics.comparison import Verdict, deciding_metrics, decisions_of, paired_scores, verdict_by
from sapwood.metrics.scored import ScoredRows
from sapwood.metrics.scorers import METRICS
from sapwood.metrics.titles import metric_title
from sapwood.model.decision import checked_payoff
from sapwood.plots.bars import bar_plot
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table, figure, with_error
from sapwood.runtime.errors import DataError, SettingError, counted, listed, suggestion
from sapwood.workflow import result_kinds
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.results import Scoring

if TYPE_CHECKING:
    from sapwood.report.page import Report

_MAX_CHANGES_SHOWN = 8
_DECISIONS = {
    "classification": "predicted class",
    "regression": "prediction",
    "ranking": "place in the query",
    "survival": "tenth of the risks",
}
_CLAIMS = {"better": "is better", "worse": "is worse", "undecided": "is neither clearly better nor worse"}


def on_equal_terms(
    champion: Scoring, challenger: Scoring, pos_label: Any, gain: float | None, cost: float | None
) -> tuple[ScoredRows, ScoredRows]:
    """With one positive class and one payoff, while each model decides by its own threshold."""
    if not np.array_equal(champion.examples.positions, challenger.examples.positions):
        raise DataError(
            f"The models read different cells of {champion.examples.y.name!r} as missing; "
            f"name those cells in {option('missing')}."
        )
    pair, payoff = (champion.scored_rows(), challenger.scored_rows()), checked_payoff(gain, cost)
    if pos_label is not None or payoff:
        for rows in pair:
            rows.target.require_two_classes("A positive class, or a gain and a cost,")
    if any(rows.target.n_classes != 2 for rows in pair):
        return pair
    positive = pair[0].target.pos_label if pos_label is None else pos_label
    targets = [replace(rows.target, threshold=None).with_pos_label(positive) for rows in pair]
    payoff = payoff or targets[0].payoff or targets[1].payoff
    old, new = (
        replace(
            rows,
            target=replace(target, threshold=rows.target.threshold, payoff=payoff),
            decisions=rows.predicted_codes,
        )
        for rows, target in zip(pair, targets, strict=True)
    )
    return old, new


class Comparison(Displayed):
    """A challenger against a champion, on the same rows.

    Attributes
    ----------
    verdict : "better", "worse" or "undecided"
        On the challenger. Of two equally good models, one is called better about one time in twenty.
    metric : str
        The metric that decided it.
    champion, challenger : dict
        Each model's metrics, by name.
    differences : dict
        For each metric, the challenger's value less the champion's.
    standard_errors : dict
        How far each difference would move on another sample of as many rows, or groups.
    changed : DataFrame
        A polars table of the rows whose decision changes, the largest change first: the `row`'s position from
        0, its `actual` target, and the decisions of the `champion` and the `challenger`. A decision is a
        class, a number, a place in the query, or a tenth of the risks (10 is the highest).
    """

    def __init__(
        self, scoring: Scoring, pair: tuple[ScoredRows, ScoredRows], metric: str | None, file: str | None
    ) -> None:
        """`scoring` is the champion's, and `file` is None for a frame."""
        self._scores = scores = paired_scores(*pair)
        names = {name: name for name in scores}
        names |= {name: own.name for name, own in METRICS.items() if own.name in scores}  # as `train` takes
        if metric is not None and str(metric) not in names:
            raise SettingError(
                f"{option('metric')} must be one of {listed(scores, len(scores))}, "
                f"not {metric!r}{suggestion(str(metric), scores)}."
            )
        self._deciding = deciding_metrics(list(scores)) if metric is None else [names[metric]]
        self._scoring, self._target, self._file = scoring, pair[0].target, file
        self.verdict: Verdict
        self.verdict, self.metric = verdict_by(scores, self._deciding)
        self.champion = {name: finite(own.champion) for name, own in scores.items()}
        self.challenger = {name: finite(own.challenger) for name, own in scores.items()}
        self.differences = {name: finite(own.difference.value) for name, own in scores.items()}
        self.standard_errors = {name: finite(own.difference.standard_error) for name, own in scores.items()}

        old, new = map(decisions_of, pair)
        rows, self._outcomes = np.flatnonzero(old != new), dict[str, int]()
        if self._target.classes is None:
            moves = np.abs(new[rows] - old[rows])
        else:
            moves = sum(own.outputs[rows, own.predicted_codes[rows]] for own in pair)  # both were sure
            was_right, is_right = ((own.predicted_codes == own.labels.y)[rows] for own in pair)
            self._outcomes = {"now_right": int(is_right.sum()), "now_wrong": int(was_right.sum())}
        rows = rows[np.argsort(-moves, kind="stable")]
        self.changed = pl.DataFrame(
            {
                "row": scoring.examples.positions[rows],
                "actual": scoring.examples.y.gather(rows),
                "champion": pl.Series(old.tolist() if old.dtype == object else old).gather(rows),
                "challenger": pl.Series(new.tolist() if new.dtype == object else new).gather(rows),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        return {
            "target": self._scoring.examples.y.name,
            "task": self._target.task,
            "rows": len(self._scoring.examples),
            "verdict": self.verdict,
            "metric": self.metric,
            "champion": self.champion,
            "challenger": self.challenger,
            "differences": self.differences,
            "standard_errors": self.standard_errors,
            "changed_rows": len(self.changed),
        } | self._outcomes

    def to_frame(self) -> pl.DataFrame:
        """A polars table of each `metric`: `champion`, `challenger`, `difference`, `standard_error`."""
        figures = (self.champion, self.challenger, self.differences, self.standard_errors)
        types = {"metric": str} | dict.fromkeys(
            ("champion", "challenger", "difference", "standard_error"), float
        )
        return pl.DataFrame(
            [(name, *(own[name] for own in figures)) for name in self._scores], types, orient="row"
        )

    def plot(self) -> Plot:
        """Draw each metric's gain with its 95% interval, as a share of the champion's value.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        scores = {name: own for name, own in self._scores.items() if own.champion}
        scales = [(100 if own.higher_is_better else -100) / abs(own.champion) for own in scores.values()]
        differences = [own.difference for own in scores.values()]
        return bar_plot(
            f"The challenger {_CLAIMS[self.verdict]}",
            "Right of the line it is better. The lines are 95% intervals.",
            "Gain, in percent of the champion's value",
            list(map(metric_title, scores)),
            [own.value * scale for own, scale in zip(differences, scales, strict=True)],
            [(own.standard_error or 0) * abs(scale) for own, scale in zip(differences, scales, strict=True)],
            marked=[own.verdict() == "worse" for own in scores.values()],
        )

    def report(self, path: str | os.PathLike[str] | None = None, *, force: bool = False) -> "Report":
        """A page with the verdict, each metric's difference, and the decisions that change.

        Parameters
        ----------
        path : str or path, optional
            An HTML file to save the page to.
        force : bool, default False
            Replace a file even if it is not an earlier report.

        Returns
        -------
        Report
            It has `verdict`, `html` and `save(path)`, and a notebook shows it.
        """
        from sapwood.report.page import render_comparison

        check_destinations({"path": (path, result_kinds.REPORT)}, force=force)
        target = self._scoring.examples.y.name
        page = render_comparison(target, self._file, self.verdict, self._display(), self.plot())
        if path is not None:
            page.save(path)
            frontend.get().note(f"Wrote the report to {path}")
        return page

    def _display(self) -> Display:
        main = self._scores[self.metric]
        difference = with_error(main.difference.value, main.difference.standard_error, "+")
        if main.difference.standard_error is None:
            difference += ", on too few rows or groups to tell"
        headline = (
            f"The challenger {_CLAIMS[self.verdict]}: {metric_title(self.metric)} {figure(main.challenger)} "
            f"against {figure(main.champion)}, a difference of {difference}."
        )
        return Display(headline, [self._scores_table(), self._changes()])

    def _scores_table(self) -> Table:
        rows = [
            (
                metric_title(name),
                figure(own.champion),
                figure(own.challenger),
                with_error(own.difference.value, own.difference.standard_error, "+"),
                "" if own.verdict() == "undecided" else own.verdict(),
            )
            for name, own in self._scores.items()
        ]
        title = f"Predicting {self._scoring.examples.y.name!r} on {self._scoring.description}"
        title += f"; the positive class is {self._target.pos_label!r}:" if "auc" in self._scores else ":"
        note = "± is the standard error of the paired difference. The verdict goes by "
        note += " and then by ".join(map(metric_title, self._deciding))
        note += ", each held to a stricter test than in the table." if self._deciding[1:] else "."
        return Table(("", "Champion", "Challenger", "Difference", ""), rows, (1, 2, 3), title, note)

    def _changes(self) -> Table | str:
        decision, n_changed = _DECISIONS[self._target.task], len(self.changed)
        if not n_changed:
            return f"No row's {decision} changes."
        share = percent(n_changed / len(self._scoring.examples))
        title = f"The {decision} changes in {counted(n_changed, 'row')} ({share})"
        if self._outcomes:
            title += ": {now_right:,} are now right, and {now_wrong:,} now wrong".format(**self._outcomes)
        first = 0 if self._file is None else 1
        rows = [
            (str(row + first), *map(cell_text, cells))
            for row, *cells in self.changed.head(_MAX_CHANGES_SHOWN).iter_rows()
        ]
        numbers = range(4) if self._target.classes is None else ()
        header, note = ("Row", "Actual", "Champion", "Challenger"), f"Rows are counted from {first}."
        return Table(header, rows, numbers, f"{title}. The largest changes:", note)
