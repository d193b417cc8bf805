"""The same rows under other labels: the target's logarithm, or the target with its offset taken out."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, cast

import numpy as np

from sapwood.data.labels import Labels
from sapwood.data.source import Batch, MemorySource, Source
from sapwood.metrics.base import Estimate, Metric
from sapwood.model.fitted import apply_link
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import DataError
from sapwood.runtime.exact import exact_sum
from sapwood.table.target import Target

Change = Callable[[Labels], Labels]

_MAX_LOG_OFFSET = 100.0


def with_log_target(source: Source) -> Source:
    if isinstance(source, MemorySource):
        return replace(source, dataset=replace(source.dataset, labels=log_labels(source.dataset.labels)))
    return cast(Source, _Relabelled(source, log_labels, source.targets))


def log_labels(labels: Labels) -> Labels:
    if (labels.y <= 0).any():
        raise DataError(
            f"target_transform='log' needs a target above 0, but y holds {labels.y.min():g}; "
            "for a target with zeros, use loss='tweedie' or 'poisson' instead."
        )
    return replace(labels, y=np.log(labels.y))


def net_of_exposure(source: Source, link: Link, is_censored: bool) -> Source:
    """The rows net of what needs no learning: any offset or exposure, and how long each was followed."""
    source = net_of_offset(source, link)
    return net_of_censoring(source) if is_censored else source


def net_of_offset(source: Source, link: Link) -> Source:
    """The rows as a target encoding must see them, so that it does not learn the offset again."""
    if not source.schema.offsets:
        return source
    numbers = tuple(Target(own.name) for own in source.targets)
    return cast(Source, _Relabelled(source, functools.partial(net_labels, link), numbers))


def net_of_censoring(source: Source) -> Source:
    """Survival times as a target encoding must see them: the event, less what one constant hazard expects."""
    totals: np.ndarray = source.reduce(_events_and_time, operator.add)
    events, time = totals
    change = functools.partial(_martingale_residuals, float(events / (time or 1)))
    return cast(Source, _Relabelled(source, change, source.targets))


def _events_and_time(batch: Batch) -> np.ndarray:
    assert batch.labels.event is not None
    return np.array([Fraction(int(np.count_nonzero(batch.labels.event))), exact_sum(batch.labels.y)])


def _martingale_residuals(hazard: float, labels: Labels) -> Labels:
    assert labels.event is not None
    return Labels(labels.event - hazard * labels.y, labels.weight)


def net_labels(link: Link, labels: Labels) -> Labels:
    """Under the log link, rates weighted by exposure; otherwise, the errors of the offset alone."""
    if labels.offset is None:
        return labels
    if link != "exp":
        return Labels((labels.y.T - apply_link(link, labels.offset[:, None])[:, -1]).T, labels.weight)
    exposure = np.exp(labels.offset.clip(-_MAX_LOG_OFFSET, _MAX_LOG_OFFSET))
    return Labels((labels.y.T / exposure).T, exposure if labels.weight is None else exposure * labels.weight)


@dataclass(frozen=True, kw_only=True)
class UntransformedMetric(Metric):
    """A metric of the target itself, for a fit to its logarithm."""

    metric: Metric

    @property
    def name(self) -> str:
        return f"{self.metric.name}_untransformed"

    @property
    def higher_is_better(self) -> bool:  # type: ignore[override]
        return self.metric.higher_is_better

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        return Estimate(self.metric(replace(labels, y=np.exp(labels.y)), scores, "exp"))


@dataclass(frozen=True, eq=False)
class _Relabelled:
    """A Source that changes each batch's labels as it is read."""

    source: Source
    change: Change
    targets: tuple[Target, ...]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    @property
    def target(self) -> Target:
        return self.targets[0]

    def reduce(self, function: Callable[[Batch], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return self.source.reduce(functools.partial(_on_batch, self.change, function), merge)

    def shards(self, make: Callable[..., Any], n_shards: int, n_threads: int) -> Any:
        return self.source.shards(functools.partial(_on_batches, self.change, make), n_shards, n_threads)


def _on_batch(change: Change, function: Callable[[Batch], Any], batch: Batch) -> Any:
    return function(batch._replace(labels=change(batch.labels)))


def _on_batches(change: Change, make: Callable[..., Any], batches: Iterable[Batch], *sizes: int) -> Any:
    return make((batch._replace(labels=change(batch.labels)) for batch in batches), *sizes)
