"""Normalised split-conformal prediction intervals (Papadopoulos and others, 2002)."""

import functools
import math
import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.errors import SapwoodError, SettingError, counted
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.offsets import encode_with_offset
from sapwood.table.schema import Column, Feature, Schema

if TYPE_CHECKING:
    from sapwood.model.fitted import FittedModel


class Trend(NamedTuple):
    """How errors change with the horizon: the value of the time `column`, less its last in training.

    At a horizon `h` above 0, an error `e` becomes `e + h * (drift + growth * e)`.
    """

    column: int
    end: float
    drift: float
    growth: float

    def rates(self, errors: np.ndarray) -> np.ndarray:
        return np.asarray(self.drift + self.growth * errors)


class Support(NamedTuple):
    """The values that the target can take."""

    lowest: float = -math.inf
    highest: float = math.inf
    is_whole: bool = False

    def joined(self, other: "Support") -> "Support":
        lowest, highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        return Support(lowest, highest, self.is_whole and other.is_whole)


@dataclass(frozen=True, eq=False)
class Intervals:
    """Held-out errors, and a model of how large each row's error tends to be: its spread.

    The trees of `spread` predict its logarithm, from the model's `features` as plain numbers, then the
    `encodings`, then the prediction `p`. That is multiplied by `(max(p, 0) + floor) ** power`. `errors` holds
    the held-out errors divided by their spreads, sorted. With `is_log`, they are errors of the logarithms.
    """

    features: np.ndarray  # int64
    spread: TreeEnsemble
    errors: np.ndarray  # float64
    is_log: bool = False
    encodings: tuple[Feature, ...] = ()
    floor: float = 0.0
    power: float = 0.0
    trend: Trend | None = None
    support: Support = Support()  # noqa: RUF009 (a tuple)

    @property
    def n_inputs(self) -> int:
        """Of the spread's trees, without the prediction."""
        return len(self.features) + len(self.encodings)

    @functools.cached_property
    def spread_scorer(self) -> TreeScorer:
        return TreeScorer(self.spread)

    def inputs_in(self, schema: Schema) -> tuple[Schema, np.ndarray]:
        """The model's schema with further features, and those that are read: the inputs, then any time."""
        added = [*self.encodings, *([Feature(self.trend.column)] if self.trend else [])]
        positions = np.append(self.features, len(schema.features) + np.arange(len(added)))
        return schema.with_features([*schema.features, *added]), positions


def spread_schema(n_features: int) -> Schema:
    """The schema that `Intervals.spread` is fitted under."""
    positions = range(n_features + 1)
    columns = tuple(Column(str(position), "number", "float", has_missing=True) for position in positions)
    return Schema(columns, tuple(map(Feature, positions)), named=False)


def spread_inputs(features: np.ndarray, predictions: np.ndarray) -> Encoded:
    """The inputs of `Intervals.spread`, from a block of features x rows and the predictions."""
    return Encoded(
        spread_schema(len(features)), len(predictions), {}, {}, np.vstack([features, predictions]).T
    )


def interval_from(model: "FittedModel", table: Any, coverage: float, n_jobs: int | None) -> np.ndarray:
    """Rows x (lower, upper)."""
    return _around(model, table, interval_errors(model, coverage), n_jobs)


def interval_errors(model: "FittedModel", coverage: float) -> np.ndarray:
    """The two held-out errors, in spreads, that bound this share of them."""
    if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
        raise SettingError(f"The coverage must be a number between 0 and 1, such as 0.9, not {coverage!r}.")
    errors = _intervals_of(model).errors
    outside = math.floor((len(errors) + 1) * (1 - coverage) / 2 + 1e-9)
    if not outside:
        needed = math.ceil(2 / (1 - coverage) - 1 - 1e-9)
        raise SapwoodError(
            f"A coverage of {coverage} needs {needed:,} held-out errors, but "
            f"the model has {len(errors):,}; ask for less, or call calibrate(X, y) with more rows."
        )
    return errors[[outside - 1, -outside]]


def quantiles_from(model: "FittedModel", table: Any, quantiles: Any, n_jobs: int | None) -> np.ndarray:
    """Rows x quantiles; for a single number, one value a row."""
    shares = np.asarray(quantiles)
    if shares.dtype.kind != "f" or shares.ndim > 1 or not ((shares > 0) & (shares < 1)).all():
        raise SettingError(f"The quantiles must be numbers between 0 and 1, not {quantiles!r}.")
    errors = np.quantile(_intervals_of(model).errors, shares.ravel(), method="weibull")
    found = _around(model, table, errors, n_jobs)
    return found if shares.ndim else found[:, 0]


def _intervals_of(model: "FittedModel") -> Intervals:
    if len(model.targets) > 1:
        raise SapwoodError(
            f"Intervals are for one target, but the model has {counted(len(model.targets), 'target')}."
        )
    if model.target.classes is not None:
        raise SapwoodError("Intervals are for numbers, but the model predicts classes.")
    if task := model.target.order_task:
        raise SapwoodError(f"Intervals are for regression, but this is a {task} model.")
    if model.intervals is None:
        raise SapwoodError(
            "The model has no held-out errors to make intervals from; "
            "call calibrate(X, y) with rows that it was not fitted on."
        )
    return model.intervals


def support_of(model: "FittedModel") -> Support:
    """A log link's target is never negative, whatever else is known of it."""
    support = _intervals_of(model).support
    return support._replace(lowest=max(support.lowest, 0.0)) if model.link == "exp" else support


def _around(model: "FittedModel", table: Any, errors: np.ndarray, n_jobs: int | None) -> np.ndarray:
    intervals, n_threads = _intervals_of(model), thread_count(n_jobs)
    schema, read = intervals.inputs_in(model.schema)
    if len(read):
        rows, offset = encode_with_offset(model.schema, table)
        predictions = model.labels_from(offset + model.encoded_scores(rows, n_threads))
        block = rows.with_schema(schema).block(features=read)
    else:  # a sequence model or another library's members, which read the rows their own way
        predictions = model.predict(table, n_jobs)
        block = np.empty((0, len(predictions)))
    inputs, middle = spread_inputs(block[: intervals.n_inputs], predictions), predictions[:, None]
    spreads = np.exp(intervals.spread_scorer.encoded_scores(inputs, n_threads))
    if intervals.power:
        spreads *= (np.maximum(middle, 0) + intervals.floor) ** intervals.power
    if trend := intervals.trend:
        errors = errors + np.fmax(block[-1, :, None] - trend.end, 0) * trend.rates(errors)
    with np.errstate(over="ignore"):
        bounds = middle * np.exp(spreads * errors) if intervals.is_log else middle + spreads * errors
    lowest, highest, is_whole = support_of(model)
    return np.asarray(np.clip(np.floor(bounds + 0.5) if is_whole else bounds, lowest, highest))
