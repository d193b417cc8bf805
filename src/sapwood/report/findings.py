"""The data that a report is rendered from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.explain.cells import cell_text, rounded
from sapwood.explain.dependence import Dependence
from sapwood.explain.drift import Drift
from sapwood.explain.importance import Importance
from sapwood.explain.labels import EvaluationLabels
from sapwood.explain.probe import Probe
from sapwood.explain.reasons import Reasons
from sapwood.export.rules import Rule
from sapwood.metrics.binary import Outcomes, with_binary_scores
from sapwood.metrics.comparison import PairedScore
from sapwood.metrics.evaluation import Score, baseline_of, classification_scores
from sapwood.metrics.scored import ScoredRows
from sapwood.metrics.thresholds import ThresholdCurve
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.fitted import FittedModel
from sapwood.runtime.display import Table
from sapwood.table.target import Target

UNNAMED = "the target"


class EntityScores(NamedTuple):
    """One score on known values of a `column` and on new ones. `remedy` is the option that holds them out."""

    column: str
    remedy: str
    known: Score | None
    new: Score | None


class CrossValidated(NamedTuple):
    """`predictions` (rows x outputs) and any `decisions`, from fits that did not see the row.

    `folds` has each of those fitted estimators, with the rows that it did not see.
    """

    predictions: np.ndarray
    decisions: np.ndarray | None
    folds: Sequence[tuple[Any, np.ndarray]]


@dataclass(frozen=True)
class Provenance:
    """Where the scored rows and the model came from.

    `held_out` is None if it is unknown whether the model saw the rows. `n_learned` counts the training rows
    of a trial model, scored in place of the saved one that was fitted on all rows; `split` describes its
    holdout. `baseline` is the constant prediction from the training rows, if known.
    `saved_model` is given where it is known. `against_boosting` has default boosting as its champion.
    """

    held_out: bool | None = None
    n_learned: int | None = None
    is_kept: bool = False  # the trial model is the saved one
    split: str = ""
    baseline: list[float] | None = None
    file: str | None = None
    model_file: str | None = None
    row_numbers: np.ndarray | None = None
    target_name: str | None = None
    groups: np.ndarray | None = None
    new_entities: EntityScores | None = None
    segments: Sequence[Table] = ()
    cross_validated: CrossValidated | None = None
    saved_model: FittedModel | None = None
    against_boosting: dict[str, PairedScore] | None = None


class SmallTree(NamedTuple):
    """A surrogate tree, or the model itself if `fidelity` is None, with the leaf of each of `rows`."""

    svg: str
    rules: list[Rule]
    rows: np.ndarray
    leaves: np.ndarray
    fidelity: str | None


@dataclass(frozen=True, eq=False)
class Findings:
    """`predictions` is rows x outputs. `ranked` holds the shuffled columns, most important first."""

    estimator: str
    model: FittedModel
    size: str
    is_trees: bool
    is_savable: bool
    provenance: Provenance
    probe: Probe
    labels: EvaluationLabels
    predictions: np.ndarray
    row_numbers: np.ndarray
    importance: Importance
    importance_rows: int
    ranked: list[int]
    untried: int
    dependences: list[Dependence]
    small_tree: SmallTree | None
    explained_row: int
    reasons: Reasons
    leaderboard: Sequence[Any] = ()
    curve: np.ndarray | None = None
    history: dict[str, dict[str, np.ndarray]] | None = None
    intervals: dict[float, np.ndarray] = field(default_factory=dict)
    quantile: float | None = None
    mean_weight: float = 1.0  # of the user's weights, which `labels` rescales
    drift: Drift | None = None
    has_own_loss: bool = False

    @property
    def is_additive(self) -> bool:
        return isinstance(self.model.scorer, AdditiveScorer)

    @property
    def target_name(self) -> str:
        return self.provenance.target_name or self.labels.targets[0].name or UNNAMED

    @property
    def y(self) -> np.ndarray:
        return self.labels.first.y

    @functools.cached_property
    def classes(self) -> list[str]:
        """The labels as text; none for a regressor."""
        classes = self.labels.targets[0].classes
        return [] if classes is None else [cell_text(label) for label in classes.tolist()]

    @property
    def target(self) -> Target:
        return self.labels.targets[0]

    @property
    def positive_name(self) -> str:
        return self.classes[min(self.target.positive, len(self.classes) - 1)]

    @property
    def threshold(self) -> float:
        return 0.5 if self.target.threshold is None else self.target.threshold

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """As the user gave them."""
        return np.asarray(self.labels.weights / self.labels.weights.mean() * self.mean_weight)

    @functools.cached_property
    def predicted_codes(self) -> np.ndarray:
        folds = self.provenance.cross_validated
        decisions = None if folds is None else folds.decisions
        return self.target.predicted_codes(self.predictions) if decisions is None else decisions

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        """Only for two classes."""
        return Outcomes.of(self.target, Labels(self.y, self.weights), self.predictions, self.predicted_codes)

    @property
    def scored_rows(self) -> ScoredRows:
        labels, decisions = self.labels, self.predicted_codes if self.classes else None
        return ScoredRows.of(
            self.model,
            self.probe.table,
            labels.first,
            self.predictions,
            labels.groups,
            decisions,
            self.quantile,
            self.provenance.cross_validated is not None,
        )

    @functools.cached_property
    def threshold_curve(self) -> ThresholdCurve | None:
        """None unless there are two classes, and the rows hold both."""
        has_both = len(self.classes) == 2 and (self.y == 0).any() and (self.y == 1).any()
        return self.outcomes.curve() if has_both else None

    @functools.cached_property
    def baseline(self) -> list[float]:
        """From training, or else from these rows."""
        return self.provenance.baseline or baseline_of(self.labels.first, len(self.classes))

    @functools.cached_property
    def scores(self) -> dict[str, Score]:
        """A classifier's, by name."""
        shares, groups = self.baseline, self.labels.groups
        scores = classification_scores(self.labels.first, self.predictions, shares, groups)
        if len(self.classes) == 2:
            scores = with_binary_scores(scores, self.target, self.outcomes, shares, groups)
        return {score.name: score for score in scores}

    @functools.cached_property
    def errors(self) -> np.ndarray:
        """For each row, 1 if its class is wrong, or else the size of its error."""
        if self.classes:
            return np.asarray(self.predicted_codes != self.y, np.float64)
        return np.asarray(np.abs(self.predictions[:, 0] - self.y))

    def is_covered(self, coverage: float) -> np.ndarray:
        """For each row, whether its interval holds the true value."""
        lower, upper = self.intervals[coverage].T
        return np.asarray((lower <= self.y) & (self.y <= upper))

    @functools.cached_property
    def _scale(self) -> float:
        return float(np.std(self.y if self.labels.task is None else self.predictions))

    def amount(self, value: float) -> str:
        """A value of a regressor's target."""
        return rounded(value, self._scale)

    def answer(self, row: int) -> str:
        """A row's true target, as text."""
        if self.labels.task is not None:
            event = self.labels.first.event
            return f"{self.y[row]:,.10g}" + ("" if event is None or event[row] else " or later")
        if not self.classes:
            exact = f"{self.y[row]:,.15g}"
            return exact if len(exact) <= 10 else self.amount(self.y[row])
        return "an unknown class" if self.y[row] < 0 else self.classes[self.y[row]]
