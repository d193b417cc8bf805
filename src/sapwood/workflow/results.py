"""What `train` and `evaluate` return."""

import math
import os
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.binary import Outcomes, with_binary_scores
from sapwood.metrics.classification import Accuracy, LogLoss
from sapwood.metrics.evaluation import (
    Score,
    classification_scores,
    deviance_score,
    order_scores,
    regression_scores,
    scores_by,
)
from sapwood.metrics.regression import MeanAbsoluteError, PinballLoss, RootMeanSquaredError
from sapwood.metrics.tasks import order_task
from sapwood.model.decision import decision_facts
from sapwood.model.file.summary import column_facts
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SapwoodError, unwarned
from sapwood.workflow import result_kinds
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.models import OpenedModel
from sapwood.workflow.skill import gains_on, has_skill, is_clearly_better
from sapwood.workflow.titles import metric_title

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

    def figures(self) -> dict[str, Any]:
        """The `metrics`, `standard_errors` and `baseline`, each by the metric's name."""
        return {
            "metrics": {score.name: _finite(score.value) for score in self.scores},
            "standard_errors": {score.name: _finite(score.standard_error) for score in self.scores},
            "baseline": {score.name: _finite(score.baseline) for score in self.scores},
        }


class Evaluation:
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
    """

    def __init__(
        self, model: OpenedModel, scoring: Scoring | None, file: str | None, facts: dict[str, Any]
    ) -> None:
        """`file` is None for a frame. `facts` has the target, the rows and any other keys of `to_dict`."""
        self._fitted, self._scoring, self._file, self._facts = model, scoring, file, facts
        figures = scoring.figures() if scoring else {}
        self.metrics: dict[str, float | None] = figures.get("metrics", {})
        self.standard_errors: dict[str, float | None] = figures.get("standard_errors", {})
        self.baseline: dict[str, float | None] = figures.get("baseline", {})
        self.beats_baseline: bool | None = scoring.beats_baseline if scoring else None
        self.new_entities: dict[str, Any] | None = facts.get("new_entities")
        self.drift: Drift | None = facts.get("drift")

    def __repr__(self) -> str:
        return f"Evaluation(metrics={self.metrics}, baseline={self.baseline})"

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
        if "leaderboard" in summary:
            summary["leaderboard"] = list(map(asdict, summary["leaderboard"]))
        return summary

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


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
