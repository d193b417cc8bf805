"""What `train` and `evaluate` return."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sapwood.data.labels import Labels
from sapwood.explain.calibration import actual_against_expected
from sapwood.explain.cells import by_kind
from sapwood.explain.segments import Segments, measure_segments, segment_tables
from sapwood.metrics.base import finite
from sapwood.metrics.binary import Outcomes, with_binary_scores
from sapwood.metrics.classification import Accuracy, LogLoss
from sapwood.metrics.comparison import PairedScore, paired_scores
from sapwood.metrics.evaluation import (
    Score,
    classification_scores,
    deviance_score,
    order_scores,
    regression_scores,
    scores_by,
)
from sapwood.metrics.regression import MeanAbsoluteError, PinballLoss, RootMeanSquaredError
from sapwood.metrics.scored import ScoredRows
from sapwood.metrics.tasks import order_task
from sapwood.metrics.titles import metric_title
from sapwood.model.decision import decision_facts
from sapwood.model.file.summary import column_facts
from sapwood.model.fitted import FittedModel
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table, figure, with_error
from sapwood.runtime.errors import DataError, SapwoodError, counted, unwarned
from sapwood.table.frames import as_column
from sapwood.workflow import result_kinds
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.models import OpenedModel
from sapwood.workflow.skill import gains_on, has_skill, is_clearly_better

if TYPE_CHECKING:
    from sapwood.explain.drift import Drift
    from sapwood.report.page import Report


@dataclass
class Scoring:
    """A model's scores on some rows. `provenance` holds what a report says about how they were held out.

    Where the rows are of known entities, `new_entities` has the scores of a like model on others.
    After cross-validation, `predictions` (a number or each class's probability, for each row) and `decisions`
    (its class's position) come from the folds. `model` has then seen the rows, and must not predict them.
    """

    model: OpenedModel
    examples: Examples
    baseline: list[float]
    description: str
    provenance: dict[str, Any] = field(default_factory=dict)
    new_entities: "Scoring | None" = None
    predictions: np.ndarray | None = None
    decisions: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.tables: dict[str, Any] = {}
        self.scores: list[Score] = []
        self.beats_baseline = True
        model, groups = self.model.predictor, self.examples.group_ids
        if self.predictions is None:
            predict = model.predict if model.target.classes is None else model.predict_proba
            self.predictions = predict(self.examples.X)
        if task := order_task(model.target):
            labels = self.examples.labels_for(model, task.row_input)
            self.scores = order_scores(task, labels, self.predictions, groups)
            self.beats_baseline = bool(self.scores) and has_skill(self.scores[0], [], labels, groups)
        elif model.target.classes is None:
            self._score_numbers(model, self.examples.labels_for(model), self.predictions, groups)
        else:
            self._score_classes(model, self.examples.labels_for(model), self.predictions, groups)

    def _score_numbers(
        self, model: FittedModel, labels: Labels, predictions: np.ndarray, groups: np.ndarray | None
    ) -> None:
        X, (mean, median) = self.examples.X, self.baseline
        self.scores = regression_scores(labels, predictions, self.baseline, groups)
        if deviance := deviance_score(model, X, labels, predictions, mean, groups):
            self.scores.insert(0, deviance[0])
            gains = [deviance[1]]  # under an exposure, any model has smaller errors than a constant
        else:
            wanted = [(RootMeanSquaredError(), mean), (MeanAbsoluteError(), median)]
            gains = [
                gains_on(metric, labels, predictions[:, None], [constant]) for metric, constant in wanted
            ]
        self.beats_baseline = has_skill(self.scores[0], gains, labels, groups)
        if not self.beats_baseline and getattr(self.model.estimator, "loss", None) == "quantile":
            loss = PinballLoss(alpha=self.model.estimator.alpha)  # it does not aim at the middle
            constant = np.quantile(labels.y, loss.alpha, weights=labels.weight, method="inverted_cdf")
            [score] = scores_by([(loss, [float(constant)])], labels, predictions[:, None], groups)
            gains = [gains_on(loss, labels, predictions[:, None], [float(constant)])]
            self.beats_baseline = has_skill(score, gains, labels, groups)

    def _score_classes(
        self, model: FittedModel, labels: Labels, probabilities: np.ndarray, groups: np.ndarray | None
    ) -> None:
        self.scores = classification_scores(labels, probabilities, self.baseline, groups)
        _, log_loss, *auc = self.scores
        gains = [gains_on(own, labels, probabilities, self.baseline) for own in (LogLoss(), Accuracy())]
        self.beats_baseline = has_skill(log_loss, gains, labels, groups) or any(map(is_clearly_better, auc))
        if model.target.n_classes == 2:
            outcomes = Outcomes.of(model.target, labels, probabilities, self.decisions)
            self.tables = outcomes.tables()
            self.scores = with_binary_scores(self.scores, model.target, outcomes, self.baseline, groups)

    @property
    def main_score(self) -> Score | None:
        """The one score to quote."""
        by_name = {score.name: score for score in self.scores}
        is_deviance = any(name.endswith("_deviance") for name in by_name)
        preferred = [] if is_deviance else [by_name[name] for name in ("auc", "r2") if name in by_name]
        return next(iter(preferred + self.scores), None)

    @property
    def headline(self) -> str:
        """Such as "R2 0.83"."""
        score = self.main_score
        return "no score" if score is None else f"{metric_title(score.name)} {score.value:.3g}"

    @property
    def comparison(self) -> str:
        return self.headline + (f", against {self.main_score.baseline:.3g}" if self.main_score else "")

    def label(self, entity: str | None) -> str:
        """Which rows were scored. `entity` names a column whose values training has seen too."""
        return self.description + ("" if entity is None else f"; these have known values of {entity!r}")

    def table(self, label: str) -> Table:
        rows = [
            (
                metric_title(score.name),
                figure(score.value),
                figure(score.standard_error, 2),
                figure(score.baseline),
                "higher is better" if score.higher_is_better else "lower is better",
            )
            for score in self.scores
        ]
        return Table(("", "Model", "Standard error", "Baseline", ""), rows, (1, 2, 3), f"Scored on {label}:")

    def scored_rows(self) -> ScoredRows:
        model, estimator, examples = self.model.predictor, self.model.estimator, self.examples
        task = order_task(model.target)
        with unwarned():  # scoring has warned of unknown classes
            labels = examples.labels_for(model, *([task.row_input] if task else []))
        assert self.predictions is not None
        quantile = estimator.alpha if getattr(estimator, "loss", None) == "quantile" else None
        in_folds = "cross_validated" in self.provenance
        return ScoredRows.of(
            model,
            examples.X,
            labels,
            self.predictions,
            examples.group_ids,
            self.decisions,
            quantile,
            in_folds,
        )

    def segments(self, columns: Sequence[pl.Series]) -> Segments:
        """By the levels of these columns, which hold the scored rows' cells."""
        known = {column.name: column for column in self.model.predictor.schema.columns}
        cells = {}
        for own in columns:
            raw = as_column(own, own.name)
            cells[own.name] = by_kind(known[own.name], raw) if own.name in known else raw
        rows = self.scored_rows()
        return measure_segments(rows, cells, "auc" if rows.target.n_classes == 2 else rows.metrics()[0].name)

    def figures(self) -> dict[str, Any]:
        """The `metrics`, `standard_errors` and `baseline`, each by the metric's name."""
        return {
            "metrics": {score.name: finite(score.value) for score in self.scores},
            "standard_errors": {score.name: finite(score.standard_error) for score in self.scores},
            "baseline": {score.name: finite(score.baseline) for score in self.scores},
        }


class Evaluation(Displayed):
    """A model and its scores.

    Attributes
    ----------
    model : estimator
        From `train`, the model fitted on all rows. From `evaluate`, the model that was scored.
    metrics : dict
        Each metric by name: `accuracy` and `log_loss`; or `rmse`, `mae` and `r2`. Two classes add `auc`,
        `average_precision`, `ks`, `lift`, `brier`, `precision`, `recall`, `f1` and, with a gain, `profit`.
        A ranker has `ndcg_at_10`, and a survival model `harrell_c`.
        A metric that is undefined on these rows is None. The dict is empty if nothing was scored.
    standard_errors : dict
        How far each metric would move on another sample of as many rows, or groups.
    baseline : dict
        The same metrics for a constant prediction: the class shares, or the mean or the median.
        For `precision`, `recall` and `f1`, as many rows as the model flags are flagged at random.
    beats_baseline : bool or None
        False if the model does no better than that baseline, within chance; None if nothing was scored.
    new_entities : dict or None
        Where `train` found a `column` that names repeated entities: the `metrics`, `standard_errors` and
        `baseline` on `held_out_rows` of entities that the model never saw. `metrics` above is for known ones.
    drift : Drift or None
        From `evaluate`, what the model's `drift` gives on the scored rows; None if it holds no summary.
    out_of_fold : DataFrame or None
        After cross-validation, a frame like that of `predict`, in the order of the table's rows.
    segments : dict
        For each column in `by`, and each of its levels: the `rows`, `metrics`, `standard_errors`, `actual`,
        `expected` and more, and what is `marked` as beyond chance. It has `to_frame()` and `plot()`.
    """

    def __init__(
        self,
        model: OpenedModel,
        scoring: Scoring | None,
        file: str | None,
        facts: dict[str, Any],
        score_boosting: Callable[[], Scoring | None] | None = None,
    ) -> None:
        """`file` is None for a frame. `facts` has the target, the rows and any other keys of `to_dict`.

        `score_boosting` fits default boosting to the same split, if a report is ever asked for.
        """
        self._score_boosting = score_boosting
        self._fitted, self._scoring, self._file, self._facts = model, scoring, file, facts
        figures = scoring.figures() if scoring else {}
        self.metrics: dict[str, float | None] = figures.get("metrics", {})
        self.standard_errors: dict[str, float | None] = figures.get("standard_errors", {})
        self.baseline: dict[str, float | None] = figures.get("baseline", {})
        self.beats_baseline: bool | None = scoring.beats_baseline if scoring else None
        self.new_entities: dict[str, Any] | None = facts.get("new_entities")
        self.drift: Drift | None = facts.get("drift")
        self.out_of_fold: Any = None
        self.segments: Segments = facts.get("segments", Segments())

    @property
    def model(self) -> Any:
        return self._fitted.estimator

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        model = self._fitted.predictor
        summary = {
            "target": self._facts["target"],
            "task": model.target.task,
            "classes": None if model.target.classes is None else model.target.classes.tolist(),
            "rows": self._facts["rows"],
            **column_facts(model.schema),
            "metrics": self.metrics,
            "standard_errors": self.standard_errors,
            "baseline": self.baseline,
            "beats_baseline": self.beats_baseline,
        } | self._facts
        summary |= decision_facts(model.target) | (self._scoring.tables if self._scoring else {})
        if self.drift is not None:
            summary["drift"] = self.drift.to_dict()
        if "segments" in summary:
            summary["segments"] = dict(self.segments)
        if "leaderboard" in summary:
            summary["leaderboard"] = list(map(asdict, summary["leaderboard"]))
        return summary

    def to_frame(self) -> pl.DataFrame:
        """A polars table with each `metric`'s `value`, `standard_error` and `baseline`."""
        rows = [
            (name, own, self.standard_errors[name], self.baseline[name]) for name, own in self.metrics.items()
        ]
        types = {"metric": str, "value": float, "standard_error": float, "baseline": float}
        return pl.DataFrame(rows, types, orient="row")

    def plot(self) -> Plot:
        """Draw the predictions against the actual values.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        if self._scoring is None:
            raise SapwoodError("No rows were held out and scored, so there is nothing to draw.")
        return actual_against_expected(self._scoring.scored_rows())

    @functools.cached_property
    def _against_boosting(self) -> dict[str, PairedScore] | None:
        if self._scoring is None or self._score_boosting is None:
            return None
        with suppress(DataError):  # a threshold's goal may be beyond its reach
            if (boosting := self._score_boosting()) is not None:
                return paired_scores(boosting.scored_rows(), self._scoring.scored_rows())
        return None

    def _display(self) -> Display:
        target, rows = repr(self._facts["target"]), counted(self._facts["rows"], "row")
        if (scoring := self._scoring) is None or (main := scoring.main_score) is None:
            return Display(f"A model of {target} from {rows}, not scored.")
        score = f"{metric_title(main.name)} {with_error(main.value, main.standard_error)}"
        scored = counted(len(scoring.examples), "row")
        parts: list[str | Table] = [scoring.table(self._facts.get("scored_on", scoring.description))]
        if not scoring.beats_baseline:
            parts.append("On these rows the model is no better than its baseline.")
        if self.new_entities and (new := scoring.new_entities):
            parts.append(
                new.table(f"{new.description}; these have new values of {self.new_entities['column']!r}")
            )
        parts += segment_tables(self.segments)
        if self.drift is not None and self.drift.drifted:
            parts.append(str(self.drift))
        return Display(f"{score} (baseline {figure(main.baseline, 3)}) for {target}, on {scored}.", parts)

    def report(self, path: str | os.PathLike[str] | None = None, *, force: bool = False) -> "Report":
        """A page on how well the model predicts the scored rows, and why.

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
        from sapwood.estimators.inspection.reporting import make_report
        from sapwood.report.findings import EntityScores, Provenance

        if (scoring := self._scoring) is None:
            raise SapwoodError("No rows were held out and scored, so there is nothing to report on.")
        check_destinations({"path": (path, result_kinds.REPORT)}, force=force)
        examples = scoring.examples
        task_input = examples.by_role.get("query", examples.by_role.get("event"))
        entities = None
        if column := self._facts.get("found", {}).get("entity"):
            new = scoring.new_entities
            entities = EntityScores(
                column, option("group", column), scoring.main_score, new.main_score if new else None
            )
        provenance = Provenance(
            baseline=scoring.baseline,
            file=self._file,
            model_file=self._fitted.path or self._facts.get("model_file"),
            row_numbers=examples.positions + (self._file is not None),  # a frame's rows count from 0
            target_name=examples.y.name,
            groups=examples.group_ids,
            new_entities=entities,
            segments=segment_tables(self.segments),
            saved_model=self._fitted.predictor,
            against_boosting=self._against_boosting,
            **scoring.provenance,
        )
        with unwarned(), frontend.get().step("Making the report"):
            page = make_report(
                scoring.model.estimator, examples.X, examples.y, examples.weights, provenance, task_input
            )
        if path is not None:
            page.save(path)
            frontend.get().note(f"Wrote the report to {path}")
        return page
