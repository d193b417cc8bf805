"""The `scoring` argument as a metric: one of Sapwood's, one of scikit-learn's scorers, or a function."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from sapwood.data.labels import Labels
from sapwood.metrics.base import Estimate, Metric
from sapwood.metrics.binary import F1, PositiveAveragePrecision, Precision, Recall
from sapwood.metrics.classification import Accuracy, AveragePrecision, LogLoss, RocAuc
from sapwood.metrics.regression import MeanAbsoluteError, RootMeanSquaredError, RSquared
from sapwood.model.fitted import apply_link
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import SettingError, suggestion
from sapwood.table.target import Target

METRICS: dict[str, Metric] = {
    "accuracy": Accuracy(),
    "neg_log_loss": LogLoss(),
    "roc_auc": RocAuc(),
    "average_precision": AveragePrecision(),
    "neg_root_mean_squared_error": RootMeanSquaredError(),
    "neg_mean_absolute_error": MeanAbsoluteError(),
    "r2": RSquared(),
}
"""The metrics that `scoring` can name, by scikit-learn's spelling. Each also answers to its own name."""

_BINARY_METRICS = {kind.name: kind for kind in (PositiveAveragePrecision, Precision, Recall, F1)}
_REGRESSION_SCORERS = ("neg_mean_", "neg_median_", "neg_root_", "neg_max_", "explained_", "d2_absolute_")
_CANNOT_SCORE = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError)
_DOUBT = 1e-6  # keeps correct predictions off the bounds, where logarithms fail
_NEGLIGIBLE_SHARE = 1e-3  # of the largest change in a metric; a smaller one is rounding


def metric_for(scoring: Any, target: Target, y: np.ndarray) -> Metric:
    """`y` holds targets or class codes like those to be scored."""
    classes = target.classes
    if isinstance(scoring, str):
        if scoring in _BINARY_METRICS and target.n_classes == 2:
            return _BINARY_METRICS[scoring](target=target)
        known = METRICS | {metric.name: metric for metric in METRICS.values()}
        if scoring in known:
            _check_task(scoring, known[scoring], classes)
            return known[scoring] if classes is not None else known[scoring].in_units_of(y)
        if scoring not in get_scorer_names():
            hint = suggestion(scoring, [*known, *get_scorer_names()])
            raise SettingError(f"scoring names no metric that is known, {scoring!r}{hint}.")
        named = replace(_from_scorer(get_scorer(scoring), target), label=scoring)
        return _first_that_scores([_on_codes(named, target)], y)
    if isinstance(scoring, type(get_scorer("r2"))):  # the class of make_scorer's results is private
        metric = _from_scorer(scoring, target)
    elif callable(scoring):
        metric = _Function(label=getattr(scoring, "__name__", "score"), function=scoring)
    else:
        raise SettingError(f"scoring must be None, a metric's name or a function, not {scoring!r}.")
    forms = [metric] if classes is None else [_on_labels(metric, target), _on_codes(metric, target)]
    return _first_that_scores(forms, y)


def is_for_numbers(scoring: Any) -> bool:
    """Whether it names a metric that only regression has."""
    if not isinstance(scoring, str):
        return False
    if own := next((metric for name, metric in METRICS.items() if scoring in (name, metric.name)), None):
        return own.needs_classes == 0
    return scoring in get_scorer_names() and scoring.startswith(_REGRESSION_SCORERS)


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
    """`function(y_true, y_pred)`, times `factor`.

    `classes` is what the function calls each class. Unless it `takes_classes`, `y_pred` holds probabilities:
    of two classes, those of the one at `column`. `direction` is 1 if higher is better, -1 if lower is, and 0
    if that is not known.
    """

    label: str
    function: Callable[..., Any] = field(repr=False)
    classes: np.ndarray | None = field(default=None, compare=False, repr=False)
    column: int = -1
    takes_classes: bool = False
    factor: int = 1
    direction: int = 0

    @property
    def name(self) -> str:
        return self.label

    @property
    def higher_is_better(self) -> bool:  # type: ignore[override]
        """Raises where it is not known, which only matters once two of its values are compared."""
        if not self.direction:
            raise SettingError(
                f"Sapwood cannot tell whether a higher or a lower {self.name} is better, as correct "
                "predictions give neither its highest nor its lowest value. Say which with "
                "scoring=make_scorer(function, greater_is_better=...), from sklearn.metrics."
            )
        return self.direction > 0

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        y = labels.y.copy() if self.classes is None else self.classes[labels.y]
        predictions = apply_link(link, scores)
        if self.classes is not None and self.takes_classes:
            predictions = self.classes[predictions.argmax(axis=1)]
        elif predictions.shape[1] <= 2:
            predictions = predictions[:, self.column]
        takes_weights = labels.weight is not None and "sample_weight" in _parameters(self.function)
        weights = {"sample_weight": labels.weight} if takes_weights else {}
        return Estimate(self.factor * float(self.function(y, predictions.copy(), **weights)))


def _from_scorer(scorer: Any, target: Target) -> _Function:
    """A scorer wants an estimator to call, so its function is taken out and given the predictions."""
    name, methods = getattr(scorer._score_func, "__name__", "score"), np.atleast_1d(scorer._response_method)
    usable = [method for method in methods if method in ("predict", "predict_proba")]
    if not usable or (target.classes is None and "predict" not in usable):
        offered = "'predict'" if target.classes is None else "'predict' or 'predict_proba'"
        raise SettingError(f"scoring={name} cannot score this target: its response_method must be {offered}.")
    return _Function(
        label=name,
        function=functools.partial(scorer._score_func, **scorer._kwargs),
        takes_classes=usable[0] == "predict",
        factor=scorer._sign,
        direction=1,
    )


def _on_labels(metric: _Function, target: Target) -> _Function:
    """For a function of the labels. Its `pos_label`, if it takes one, is the positive class unless set."""
    metric, parameters = replace(metric, classes=target.classes), _parameters(metric.function)
    if target.n_classes != 2 or "pos_label" not in parameters:
        return metric
    given = metric.function.keywords if isinstance(metric.function, functools.partial) else {}
    averages = "average" in parameters and parameters["average"].default != "binary"
    if metric.takes_classes and averages:  # over both classes, and scikit-learn warns of a pos_label
        return metric
    named = target.with_pos_label(given.get("pos_label"))
    function = functools.partial(metric.function, pos_label=named.pos_label)
    return replace(metric, function=function, column=named.positive)


def _on_codes(metric: _Function, target: Target) -> _Function:
    """For a function of 0, 1, ...; of two classes, 1 is the positive one."""
    if target.classes is None:
        return metric
    codes = np.arange(target.n_classes)
    if target.n_classes != 2:
        return replace(metric, classes=codes)
    return replace(metric, classes=codes if target.positive else codes[::-1], column=target.positive)


def _first_that_scores(forms: list[_Function], y: np.ndarray) -> _Function:
    """The first form of a metric that tells correct predictions from wrong ones, or else that runs."""
    running, errors = [], []
    for metric in forms:
        try:
            direction = _direction(metric, y)
        except _CANNOT_SCORE as error:
            errors.append(error)
            continue
        if direction:
            return replace(metric, direction=metric.direction or direction)
        running.append(metric)
    if running:
        return running[0]
    advice = "" if forms[0].direction else " A function is called as f(y_true, y_pred)."
    raise SettingError(f"scoring={forms[0].name} cannot score this target: {errors[0]}{advice}") from errors[
        0
    ]


def _direction(metric: _Function, y: np.ndarray) -> int:
    """1 if correct predictions score highest, -1 if lowest, and 0 if neither.

    The wrong ones are shuffled, too high and too low, since a metric may be blind to order or to level.
    """
    if metric.classes is None:
        exact = y[:, None].astype(np.float64)
        extremes = exact.min(axis=0), exact.max(axis=0)
    else:
        certain = np.eye(len(metric.classes))
        exact, extremes = certain[y], (certain[0], certain[-1])
    mean = exact.mean(axis=0)

    def value(predictions: np.ndarray) -> float:
        return metric(Labels(y), predictions + _DOUBT * (mean - predictions))

    def value_if_any(predictions: np.ndarray) -> float:
        try:
            return value(predictions)
        except _CANNOT_SCORE:  # as precision does, where no row is flagged
            return math.nan

    wrong = [np.random.default_rng(0).permutation(exact), *(exact / 4 + end * 0.75 for end in extremes)]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        best = value(exact)
        gaps = np.array([best - value_if_any(predictions) for predictions in wrong])
    largest = np.abs(gaps[np.isfinite(gaps)]).max(initial=0)
    least = max(_NEGLIGIBLE_SHARE * largest, 1e-9 * abs(best) if math.isfinite(best) else 0)
    return int((gaps > least).any()) - int((gaps < -least).any())


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}
