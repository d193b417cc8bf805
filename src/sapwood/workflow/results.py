"""What `train` and `evaluate` return."""

import math
import os
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.learn.binary_metrics import Outcomes, with_binary_scores
from sapwood.learn.scores import Score, classification_scores, deviance_score, order_scores, regression_scores
from sapwood.learn.tasks import order_task
from sapwood.model.decision import decision_facts
from sapwood.model.predictor import Model
from sapwood.model.summary import column_facts, task_of
from sapwood.runtime.errors import SapwoodError, unwarned
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import frontend
from sapwood.workflow.models import FittedModel

if TYPE_CHECKING:
    from sapwood.explain.drift import Drift
    from sapwood.report.page import Report


@dataclass
class Scoring:
    """A model's scores on some rows. `provenance` holds what a report says about how they were held out."""

    model: FittedModel
    examples: Examples
    baseline: list[float]
    description: str
    provenance: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.tables: dict[str, Any] = {}
        self.scores = self._scores(self.model.predictor, self.examples.X, self.examples.group_ids)

    def _scores(self, model: Model, X: Any, groups: np.ndarray | None) -> list[Score]:
        if task := order_task(model.notes):
            return order_scores(
                task, self.examples.labels_for(model, task.row_input), model.predict(X), groups
            )
        labels = self.examples.labels_for(model)
        if model.target.classes is None:
            predictions = model.predict(X)
            scores = regression_scores(labels, predictions, self.baseline, groups)
            deviance = deviance_score(model, X, labels, predictions, self.baseline[0], groups)
            return scores if deviance is None else [*scores, deviance[0]]
        probabilities = model.predict_proba(X)
        scores = classification_scores(labels, probabilities, self.baseline, groups)
        if model.target.n_classes != 2:
            return scores
        outcomes = Outcomes.of(model.target, labels, probabilities)
        self.tables = outcomes.tables()
        return with_binary_scores(scores, model.target, outcomes, self.baseline, groups)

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
    drift : Drift or None
        From `evaluate`, what the model's `drift` gives on the scored rows; None if it holds no summary.
    """

    def __init__(
        self, model: FittedModel, scoring: Scoring | None, file: str | None, facts: dict[str, Any]
    ) -> None:
        """`file` is None for a frame. `facts` has the target, the rows and any other keys of `to_dict`."""
        self._fitted, self._scoring, self._file, self._facts = model, scoring, file, facts
        figures = scoring.figures() if scoring else {}
        self.metrics: dict[str, float | None] = figures.get("metrics", {})
        self.standard_errors: dict[str, float | None] = figures.get("standard_errors", {})
        self.baseline: dict[str, float | None] = figures.get("baseline", {})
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
            "task": task_of(model.notes, model.target),
            "classes": None if model.target.classes is None else model.target.classes.tolist(),
            "rows": self._facts["rows"],
            **column_facts(model.schema),
            "metrics": self.metrics,
            "standard_errors": self.standard_errors,
            "baseline": self.baseline,
        } | self._facts
        summary |= decision_facts(model.target) | (self._scoring.tables if self._scoring else {})
        if self.drift is not None:
            summary["drift"] = self.drift.to_dict()
        if "leaderboard" in summary:
            summary["leaderboard"] = list(map(asdict, summary["leaderboard"]))
        return summary

    def report(self, path: str | os.PathLike[str] | None = None) -> "Report":
        """A page on how well the model predicts the scored rows, and why.

        Parameters
        ----------
        path : str or path, optional
            An HTML file to save the page to.

        Returns
        -------
        Report
            It has `verdict`, `html` and `save(path)`, and a notebook shows it.
        """
        from sapwood.estimators.reporting import make_report
        from sapwood.report.findings import Provenance

        if (scoring := self._scoring) is None:
            raise SapwoodError("No rows were held out and scored, so there is nothing to report on.")
        examples = scoring.examples
        task_input = examples.by_role.get("query", examples.by_role.get("event"))
        provenance = Provenance(
            baseline=scoring.baseline,
            file=self._file,
            model_file=self._fitted.path or self._facts.get("model_file"),
            row_numbers=examples.positions + (self._file is not None),  # a frame's rows count from 0
            target_name=examples.y.name,
            groups=examples.group_ids,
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
