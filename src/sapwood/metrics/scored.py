"""Rows with their labels and one model's predictions, which can be scored in any part."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import Estimate, Metric, weight_shares
from sapwood.metrics.binary import BinaryMetric, Outcomes, binary_metrics
from sapwood.metrics.classification import Accuracy, LogLoss, MulticlassBrier, RocAuc
from sapwood.metrics.folds import WIDENING
from sapwood.metrics.regression import (
    MeanAbsoluteError,
    PinballLoss,
    RootMeanSquaredError,
    RSquared,
    TweedieDeviance,
)
from sapwood.metrics.tasks import order_task
from sapwood.model.fitted import FittedModel
from sapwood.table.offsets import encode_with_offset
from sapwood.table.target import Target


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """`outputs` is rows x outputs, and `decisions` has the position of each row's predicted class.

    `own_loss` is the deviance or the pinball loss, for a model that was fitted to one. Under a deviance,
    `exposure` multiplies the prediction of a model without features. Rows that are `cross_validated` were
    predicted by fits that learned from one another's rows, so their standard errors are widened.
    """

    target: Target
    labels: Labels
    outputs: np.ndarray
    groups: np.ndarray | None = None
    decisions: np.ndarray | None = None
    own_loss: TweedieDeviance | PinballLoss | None = None
    exposure: np.ndarray | None = None
    cross_validated: bool = False

    @classmethod
    def of(
        cls,
        model: FittedModel,
        table: Any,
        labels: Labels,
        predictions: np.ndarray,
        groups: np.ndarray | None,
        decisions: np.ndarray | None,
        quantile: float | None,
        cross_validated: bool,
    ) -> "ScoredRows":
        outputs = predictions.reshape(len(labels), -1)
        rows = cls(model.target, labels, outputs, groups, decisions, cross_validated=cross_validated)
        if quantile is not None:
            return replace(rows, own_loss=PinballLoss(alpha=quantile))
        power = model.facts.deviance_power
        if power is None or not 1 <= power <= 2 or not TweedieDeviance(power=power).allows(labels.y):
            return rows
        offsets = encode_with_offset(model.schema, table, quiet=True)[1] if model.schema.offsets else None
        exposure = None if offsets is None else np.exp(offsets[:, 0])
        return replace(rows, own_loss=TweedieDeviance(power=power), exposure=exposure)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "ScoredRows":
        return replace(
            self,
            labels=self.labels.take(rows),
            outputs=self.outputs[rows],
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            decisions=None if self.decisions is None else self.decisions[rows],
            exposure=None if self.exposure is None else self.exposure[rows],
        )

    @property
    def clusters(self) -> np.ndarray | None:
        """The rows that are not independent share a number: their group's, or else their query's."""
        return self.labels.query if self.groups is None else self.groups

    @property
    def widening(self) -> float:
        """Of any standard error that takes the rows, or the clusters, to be independent."""
        return WIDENING if self.cross_validated else 1.0

    @property
    def predicted_codes(self) -> np.ndarray:
        return self.target.predicted_codes(self.outputs) if self.decisions is None else self.decisions

    @property
    def outcomes(self) -> Outcomes:
        """Only for two classes."""
        return Outcomes.of(self.target, self.labels, self.outputs, self.decisions)

    def metrics(self) -> list[Metric]:
        """Those of `evaluate`, and the `own_loss`."""
        wanted: list[Metric] = [Accuracy(), LogLoss()]
        if task := order_task(self.target):
            wanted = [task.metric]
        elif self.target.classes is None:
            wanted = [RootMeanSquaredError(), MeanAbsoluteError(), RSquared()]
            wanted = [own.in_units_of(self.labels.y) for own in filter(None, [self.own_loss, *wanted])]
        elif self.target.n_classes == 2:
            wanted += [RocAuc(), *binary_metrics(self.target)]
        return list({metric.name: metric for metric in wanted}.values())

    def estimates(self) -> Iterator[tuple[Metric, Estimate]]:
        """One at a time, since each holds a number for every row. One that the rows cannot give is NaN."""
        return ((metric, self.estimate(metric)) for metric in self.metrics())

    def estimate(self, metric: Metric) -> Estimate:
        if isinstance(metric, BinaryMetric):
            found = metric.measure(self.outcomes, self.groups)
        else:
            found = metric.estimate(self.labels, self.outputs, groups=self.groups)
        return found.mapped(found.value, self.widening)

    @property
    def loss_metric(self) -> Metric:
        """What `losses` measures. The log-loss would let one confident miss outweigh all other rows."""
        if task := order_task(self.target):
            return task.metric
        if self.target.classes is not None:
            return MulticlassBrier()
        return (self.own_loss or RootMeanSquaredError()).in_units_of(self.labels.y)

    def losses(self) -> tuple[Estimate, Estimate]:
        """How far from perfect the model is, and the best constant for these very rows."""
        metric = self.loss_metric
        model, constant = self.estimate(metric), replace(self, outputs=self._best_constant()).estimate(metric)
        if metric.higher_is_better:
            return model.mapped(1 - model.value, -1.0), constant.mapped(1 - constant.value, -1.0)
        return (model, constant) if np.ptp(self.labels.y) else (model, Estimate(math.nan))

    def _best_constant(self) -> np.ndarray:
        y, shares = self.labels.y, weight_shares(self.labels)
        constant: Any = shares @ y
        if self.target.classes is not None:
            constant = np.bincount(y.astype(np.intp) + 1, shares, self.target.n_classes + 1)[1:]
        elif isinstance(self.own_loss, PinballLoss):
            constant = np.quantile(y, self.own_loss.alpha, weights=shares, method="inverted_cdf")
        elif self.exposure is not None:
            constant = (self.exposure * constant / (shares @ self.exposure))[:, None]
        return np.broadcast_to(constant, self.outputs.shape)
