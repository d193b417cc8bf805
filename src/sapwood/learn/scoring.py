"""The `scoring` argument as a metric: one of Sapwood's, one of scikit-learn's scorers, or a function."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from sapwood.learn.labels import Labels
from sapwood.learn.metrics import METRICS, Estimate, Metric
from sapwood.model.ensemble import Link
from sapwood.model.predictor import apply_link
from sapwood.runtime.errors import SettingError, suggestion
from sapwood.table.target import Target


def metric_for(scoring: Any, target: Target, y: np.ndarray) -> Metric:
    """`y` holds targets or class codes like those to be scored."""
    classes = target.classes
    if isinstance(scoring, str):
        known = METRICS | {metric.name: metric for metric in METRICS.values()}
        if scoring in known:
            _check_task(scoring, known[scoring], classes)
            return known[scoring] if classes is not None else known[scoring].in_units_of(y)
        if scoring not in get_scorer_names():
            hint = suggestion(scoring, [*known, *get_scorer_names()])
            raise SettingError(f"scoring names no metric that is known, {scoring!r}{hint}.")
        metric: _Function = _Scorer(label=scoring, function=get_scorer(scoring), classes=classes)
    elif hasattr(scoring, "_score_func"):  # from make_scorer
        metric = _Scorer(label=scoring._score_func.__name__, function=scoring, classes=classes)
    elif callable(scoring):
        metric = _Function(label=getattr(scoring, "__name__", "score"), function=scoring, classes=classes)
    else:
        raise SettingError(f"scoring must be None, a metric's name or a function, not {scoring!r}.")
    return _with_direction(metric, y)


def named_apart(metric: Metric, loss: Metric) -> Metric:
    """Curves are kept by name, so the user's function `rmse` must not be taken for the loss."""
    is_taken = metric.name == loss.name
    return (
        replace(metric, label=f"custom_{loss.name}") if is_taken and isinstance(metric, _Function) else metric
    )


def _check_task(name: str, metric: Metric, classes: np.ndarray | None) -> None:
    n_classes = 0 if classes is None else len(classes)
    if metric.needs_classes != n_classes and not (metric.needs_classes is None and n_classes):
        needed = {0: "a numeric target", 2: "exactly two classes", None: "classes"}[metric.needs_classes]
        raise SettingError(f"scoring={name!r} needs {needed}.")


@dataclass(frozen=True, kw_only=True)
class _Function(Metric):
    """`function(y_true, y_pred)`. With two classes `y_pred` is the second one's probability."""

    label: str
    function: Callable[..., Any] = field(repr=False)
    classes: np.ndarray | None = field(compare=False, repr=False)
    sign: int = 1

    @property
    def name(self) -> str:
        return self.label

    @property
    def higher_is_better(self) -> bool:  # type: ignore[override]
        return self.sign > 0

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        return Estimate(float(self._measure(labels, apply_link(link, scores))))

    def _measure(self, labels: Labels, predictions: np.ndarray) -> Any:
        y = labels.y.copy() if self.classes is None else self.classes[labels.y]
        takes_weights = labels.weight is not None and "sample_weight" in _parameters(self.function)
        predictions = predictions[:, -1] if predictions.shape[1] <= 2 else predictions
        return self.function(
            y, predictions.copy(), **{"sample_weight": labels.weight} if takes_weights else {}
        )


class _Scorer(_Function):
    """`function(estimator, X, y)`, as scikit-learn's scorers are. Classes are given to it as 0, 1, ..."""

    def _measure(self, labels: Labels, predictions: np.ndarray) -> Any:
        model = _GivenNumbers() if self.classes is None else _GivenProbabilities(np.arange(len(self.classes)))
        y = labels.y if self.classes is None else labels.y.astype(np.int64)
        return self.function(model, predictions, y, sample_weight=labels.weight)


class _GivenNumbers(BaseEstimator):
    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]


class _GivenProbabilities(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: np.ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return np.asarray(probabilities.argmax(axis=1))

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities


def _with_direction(metric: _Function, y: np.ndarray) -> Metric:
    """The better direction is the one in which correct predictions differ from shuffled ones."""
    if metric.classes is None:
        correct = y[:, None].astype(np.float64)
    else:
        n_classes = len(metric.classes)
        correct = np.where(y[:, None] == np.arange(n_classes), 0.99, 0.01 / max(n_classes - 1, 1))
    shuffled = correct[np.random.default_rng(0).permutation(len(y))]
    try:
        best, worse = metric(Labels(y), correct), metric(Labels(y), shuffled)
    except (ValueError, TypeError, AttributeError) as error:
        form = "" if isinstance(metric, _Scorer) else " A function is called as f(y_true, y_pred)."
        raise SettingError(f"scoring={metric.name} cannot score this target: {error}{form}") from error
    sign = -1 if best < worse and not isinstance(metric, _Scorer) else 1
    return type(metric)(label=metric.label, function=metric.function, classes=metric.classes, sign=sign)


def _parameters(function: Callable[..., Any]) -> Any:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return ()
