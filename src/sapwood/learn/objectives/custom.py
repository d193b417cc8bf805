"""A loss that the user gives as a function."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import DIVERGED_SHARE, Objective, Residuals
from sapwood.learn.objectives.curvature import Secants, spread
from sapwood.metrics.base import Estimate, Metric, weight_shares
from sapwood.metrics.classification import LogLoss
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import SettingError, counted

_QUADRATURE = np.polynomial.legendre.leggauss(8)


@dataclass(frozen=True, kw_only=True)
class CustomObjective(Objective):
    """`function(y, raw_score)` returns the gradient and the hessian. It runs on the driver, on all rows.

    The loss is divided by `scale`, which makes it the size of the squared error or of the log-loss: the
    penalties and limits are set for those. `unit` is the size of a step. `start_loss` estimates how far the
    loss could fall from the initial scores, `start`.
    """

    function: Callable[[np.ndarray, np.ndarray], Any] = field(repr=False)
    classifies: bool
    start: tuple[float, ...] = ()
    scale: float = 1.0
    start_loss: float = 0.0
    training: Labels | None = field(default=None, repr=False, compare=False)
    secants: Secants | None = field(default=None, repr=False, compare=False)

    is_pointwise = False

    @property
    def link(self) -> Link:
        return "identity" if not self.classifies else "logistic" if self.n_outputs == 1 else "softmax"

    @property
    def metric(self) -> Metric:
        return _LossChange(objective=self)

    @property
    def gradient_unit(self) -> float:
        return self.scale * self.unit

    @property
    def hessian_unit(self) -> float:
        return self.scale

    @property
    def first_guess(self) -> float:
        return self.start[0]

    def diverged_above(self, loss: float) -> float:
        return loss + DIVERGED_SHARE * self.start_loss

    def for_rows(self, labels: Labels) -> Self:
        objective = replace(self, training=labels, start=(0.0,) * self.n_outputs)
        return objective._for_classes(labels) if self.classifies else objective._for_numbers(labels)

    def refine_start(self, residuals: Residuals) -> Self:
        return replace(self, start=tuple(residuals.base.tolist()))._measured_at_start()

    def gradients(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the training rows."""
        gradient, hessian = self._bounded(labels, scores)
        return gradient / self.gradient_unit, hessian / self.hessian_unit

    def start_scores(self, labels: Labels) -> np.ndarray:
        offset = np.zeros(len(labels)) if labels.offset is None else labels.offset
        return np.asarray(np.array(self.start)[:, None] + offset)

    def derivatives(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As the function returns them, but outputs x rows."""
        found = self._call(labels, scores)
        for name, values in zip(("gradient", "hessian"), found, strict=True):
            if count := int(np.sum(~np.isfinite(values))):
                raise SettingError(
                    f"The loss function returned a {name} with {counted(count, 'value')} not finite, for raw "
                    f"scores from {scores.min():.3g} to {scores.max():.3g}. If it is not meant for such "
                    "scores, the fit diverged; lower learning_rate."
                )
        return found

    def _call(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw = (scores[0] if self.n_outputs == 1 else scores.T).copy()
        with np.errstate(all="ignore"):  # some scores are only tried, and the rest are checked
            found = self.function(labels.y.astype(np.int64 if self.classifies else np.float64), raw)
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise SettingError("A loss function must return two arrays, the gradient and the hessian.")
        gradient, hessian = (
            _shaped(name, values, raw.shape).reshape(len(labels), -1).T
            for name, values in zip(("gradient", "hessian"), found, strict=True)
        )
        return gradient, hessian

    def _gradient_of_numbers(self, labels: Labels, scores: np.ndarray) -> np.ndarray:
        return np.asarray(self._call(labels, scores[None])[0][0])

    def _bounded(self, labels: Labels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, hessian = self.derivatives(labels, scores)
        if self.secants is not None:
            hessian = self.secants.bounded(scores[0], gradient[0], hessian[0])[None]
        return gradient, hessian

    def _for_classes(self, labels: Labels) -> Self:
        """The scale is the gradient's size over the log-loss's, where all classes are equally likely."""
        gradient, hessian = self.derivatives(labels, np.zeros((self.n_outputs, len(labels))))
        _check_curvature(gradient, hessian)
        n_classes = max(self.n_outputs, 2)
        usual = 1 / n_classes - (labels.y == np.arange(n_classes)[-self.n_outputs :, None])
        _check_sign(np.sum(gradient * usual))
        return replace(self, scale=float(np.abs(gradient).mean() / np.abs(usual).mean()) or 1.0)

    def _for_numbers(self, labels: Labels) -> Self:
        gradient_at = functools.partial(self._gradient_of_numbers, labels)
        secants = Secants(gradient_at, labels.y.astype(np.float64))
        is_known = ~np.isnan(secants.minima)
        guess = float(np.median(secants.minima[is_known])) if is_known.any() else 0.0
        scores = np.full(len(labels), guess)
        if not is_known.any():
            moved = scores + spread(labels.y) * (np.arange(len(labels)) % 2 == 0)
            _check_sign(np.nansum((gradient_at(moved) - gradient_at(scores))[::2]))
        gradient, hessian = self.derivatives(labels, scores[None])
        at_minima = self._call(labels, np.where(is_known, secants.minima, guess)[None])[1]
        _check_curvature(gradient, np.fmax(hessian, at_minima))
        mean_offset = 0.0 if labels.offset is None else float(labels.offset.mean())
        objective = replace(self, secants=secants, start=(guess - mean_offset,))._measured_at_start()
        return replace(objective, start=(guess,))

    def _measured_at_start(self) -> Self:
        """For a number, the scale is the median row's hessian."""
        assert self.training is not None
        scores, shares = self.start_scores(self.training), weight_shares(self.training)
        if self.classifies:
            return replace(self, start_loss=self.scale * LogLoss()(self.training, scores.T, self.link))
        gradient, hessian = self._bounded(self.training, scores)
        is_curved = hessian[0] > 0
        if not is_curved.any():
            return self
        gradient, hessian = gradient[0, is_curved], hessian[0, is_curved]
        scale = float(np.median(hessian))
        unit = 2.0 ** math.frexp(float(np.abs(gradient).max()) / scale)[1]
        start_loss = float(shares[is_curved] @ (gradient * (gradient / np.maximum(hessian, scale)))) / 2
        return replace(self, scale=scale, unit=unit, start_loss=start_loss)


@dataclass(frozen=True, kw_only=True)
class _LossChange(Metric):
    """How far the mean loss is from that of the initial score: the gradient, integrated between the two."""

    objective: CustomObjective
    name = "loss_change"

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        start = self.objective.start_scores(labels)
        path, change = scores.T - start, np.zeros(len(labels))
        for point, weight in zip(*_QUADRATURE, strict=True):
            gradient, _ = self.objective.derivatives(labels, start + path * (point + 1) / 2)
            with np.errstate(over="ignore", invalid="ignore"):  # the booster names a divergence
                change += weight / 2 * (gradient * path).sum(axis=0)
        return Estimate(float(weight_shares(labels) @ change))


def _shaped(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.shape != shape:
        raise SettingError(f"The loss function returned a {name} of shape {array.shape}, not {shape}.")
    return array


def _check_curvature(gradient: np.ndarray, hessian: np.ndarray) -> None:
    if gradient.any() and not (hessian > 0).any():
        raise SettingError(
            "The loss function returned no positive hessian, so no step can be taken; "
            "for a loss with no curvature, return ones."
        )


def _check_sign(agreement: float) -> None:
    """Boosting would follow such a gradient away from the targets, and see the loss fall all the way."""
    if agreement < 0:
        raise SettingError(
            "The loss function's gradient has the wrong sign, so the fit would diverge. It must be the "
            "derivative by the raw score: raw_score - y for the squared error, not y - raw_score."
        )
