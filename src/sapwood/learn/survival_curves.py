"""Survival curves, learned from out-of-fold risks so that they hold on new rows.

They are those of a proportional hazards model with a gamma frailty, which stands for what the risk leaves
unexplained. A frailty of 0 is Cox's model, and one of 1 is proportional odds, as in log-logistic AFT. The
likelihood is that of the Kaplan-Meier steps, so it is exact for tied times.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.metrics.survival import kaplan_meier_hazard, risk_sets_of, weights_of

_MAX_STEPS = 4096  # of the baseline hazard that a model keeps
_MAX_ROWS = 20_000  # with the event, and again without: more add little to so few parameters
_TIME_KNOTS = np.array([0, 0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99, 1])  # of the events
_RISK_KNOTS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])  # of the rows
# The priors' standard deviations, which decide where events are few: of the change in the logarithm of a
# slope at a knot, and of the frailty.
_BEND_SCALE, _FRAILTY_SCALE = 0.5, 1.0
_LOG_SLOPE_BOUNDS, _FRAILTY_BOUNDS = (-12.0, 6.0), (1e-4, 20.0)
_TINY = 1e-200


@dataclass(frozen=True, eq=False)
class SurvivalCurves:
    """Up to each of the rising `times`, a risk's log hazard is `log_hazards` plus its log hazard ratio.

    That is `log_ratios` at the rising `risks`, linear between them and level beyond.
    """

    times: np.ndarray
    log_hazards: np.ndarray
    risks: np.ndarray
    log_ratios: np.ndarray
    frailty: float

    def __call__(self, risks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Rows x times: the probability of no event by then."""
        baseline = _step_function(self.times, self.log_hazards, times, before=-np.inf)
        log_ratios = np.interp(risks, self.risks, self.log_ratios)
        return np.asarray(np.exp(-_with_frailty(log_ratios[:, None] + baseline, self.frailty)))


def saved_curves(saved: Mapping[str, Any], risks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Rows x times, from the fields of `SurvivalCurves` or from the plain `hazards` that 0.1.0 saved."""
    if "hazards" not in saved:
        fields = {name: saved[name] for name in SurvivalCurves.__dataclass_fields__}
        return SurvivalCurves(**fields)(risks, times)
    steps, hazards, ratios = saved["times"], saved["hazards"], np.exp(risks)[:, None]
    if saved["loss"] == "aft":
        return np.asarray(np.exp(-_step_function(steps, hazards, ratios * times, before=0.0)))
    return np.asarray(np.exp(-ratios * _step_function(steps, hazards, times, before=0.0)))


def fit_curves(labels: Labels, out_of_fold: OutOfFold | None) -> SurvivalCurves:
    """From all rows' labels and some rows' risks. Without risks that differ, the curve is Kaplan-Meier's.

    The baseline is a rising function of the logarithm of Kaplan-Meier's hazard, so it steps at all rows'
    events and needs few parameters.
    """
    assert labels.event is not None
    sets, log_hazards = risk_sets_of(labels), np.log(np.maximum(kaplan_meier_hazard(labels), _TINY))
    kept = np.unique(np.linspace(0, len(sets.times) - 1, _MAX_STEPS).round().astype(int))
    pooled = SurvivalCurves(sets.times[kept], log_hazards[kept], np.zeros(1), np.zeros(1), _FRAILTY_BOUNDS[0])
    if out_of_fold is None:
        return pooled
    # A row that is censored before the first event says nothing.
    sample = _thinned(out_of_fold.take(sets.n_times[out_of_fold.rows] > 0), labels.event)
    rows, risks = sample.rows, sample.scores[:, 0]
    if not labels.event[rows].any() or not risks.std():
        return pooled

    time_knots = np.unique(log_hazards[_steps_at_knots(sets.events)])
    risk_knots = np.unique(np.quantile(risks, _RISK_KNOTS, method="nearest"))
    periods = np.searchsorted(time_knots, log_hazards)[sets.n_times - 1]
    strata = np.where(sets.n_times > 0, 2 * periods + labels.event + 1, 0)
    weights = _standing_for_all(weights_of(labels), strata, rows)
    standard_knots, standard_risks = ((own - risks.mean()) / risks.std() for own in (risk_knots, risks))
    likelihood = _Likelihood(
        time_knots, standard_knots, log_hazards, sets.n_times[rows] - 1, labels.event[rows], standard_risks
    )
    best = likelihood.maximum(weights)
    return replace(
        pooled,
        log_hazards=best.level + _Ramps(time_knots, pooled.log_hazards).values(best.time_slopes),
        risks=risk_knots,
        log_ratios=_Ramps(standard_knots, standard_knots).values(best.risk_slopes),
        frailty=best.frailty,
    )


def _thinned(out_of_fold: OutOfFold, event: np.ndarray) -> OutOfFold:
    outcomes = (np.flatnonzero(event[out_of_fold.rows] == happened) for happened in (False, True))
    taken = [
        positions[np.linspace(0, len(positions) - 1, min(len(positions), _MAX_ROWS)).round().astype(int)]
        for positions in outcomes
    ]
    return out_of_fold.take(np.sort(np.concatenate(taken)))


def _steps_at_knots(events: np.ndarray) -> np.ndarray:
    if len(events) <= len(_TIME_KNOTS):
        return np.arange(len(events))
    totals = np.cumsum(events)
    return np.asarray(np.searchsorted(totals, _TIME_KNOTS * totals[-1]))


def _standing_for_all(weights: np.ndarray, strata: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Weights for `rows` that give each stratum its share of all rows, and sum to the rows' effective number.

    Rows that were never held out have no risk, but in this way their outcomes still count.
    """
    weights = np.maximum(weights / weights.max(), _TINY)
    whole, part = np.bincount(strata, weights), np.bincount(strata[rows], weights[rows])
    scaled = weights[rows] / part[strata[rows]] * whole[strata[rows]]
    scaled /= scaled.max()
    return np.asarray(scaled * scaled.sum() / np.square(scaled).sum())


def _with_frailty(log_hazards: np.ndarray, frailty: float) -> np.ndarray:
    """Minus the logarithm of the survival, where a gamma factor of this variance multiplies the hazard."""
    return np.asarray(np.logaddexp(0, log_hazards + np.log(frailty)) / frailty)


def _step_function(steps: np.ndarray, values: np.ndarray, points: np.ndarray, before: float) -> np.ndarray:
    return np.asarray(np.append(before, values)[np.searchsorted(steps, points, "right")])


class _Ramps:
    """A function that has one slope between each two knots, at some points. It is 0 at, or nearest to, 0."""

    def __init__(self, knots: np.ndarray, points: np.ndarray) -> None:
        lows, highs = knots[:-1, None], knots[1:, None]
        self._runs = np.clip(points, lows, highs) - np.clip(0, lows, highs)

    # Not matrix products, whose sums depend on the number of threads.
    def values(self, slopes: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("k,kn->n", slopes, self._runs))

    def slope_gradient(self, value_gradient: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("n,kn->k", value_gradient, self._runs))


class _Parameters(NamedTuple):
    level: float
    frailty: float
    time_slopes: np.ndarray
    risk_slopes: np.ndarray


class _Likelihood:
    """Each row was last at risk at one of the `steps`, and either had the event there or outlived it."""

    def __init__(
        self,
        time_knots: np.ndarray,
        risk_knots: np.ndarray,
        log_hazards: np.ndarray,
        steps: np.ndarray,
        event: np.ndarray,
        risks: np.ndarray,
    ) -> None:
        outlived = steps - event
        self._events, self._outlived_any = np.flatnonzero(event), outlived >= 0
        # The points are every row's last step outlived, and then the step of each event.
        self._times = _Ramps(time_knots, log_hazards[np.append(outlived, steps[self._events])])
        self._risks = _Ramps(risk_knots, np.append(risks, risks[self._events]))
        self._n_time_slopes, self._n_slopes = len(time_knots) - 1, len(time_knots) + len(risk_knots) - 2

    def maximum(self, weights: np.ndarray) -> _Parameters:
        from scipy.optimize import minimize

        start = np.append([0.0, _FRAILTY_BOUNDS[0]], np.zeros(self._n_slopes))
        bounds = [(None, None), _FRAILTY_BOUNDS, *[_LOG_SLOPE_BOUNDS] * self._n_slopes]
        options = {"maxcor": 2 * len(start), "maxiter": 500}
        found = minimize(self._loss, start, (weights,), "L-BFGS-B", jac=True, bounds=bounds, options=options)
        return self._parameters(found.x)

    def _parameters(self, point: np.ndarray) -> _Parameters:
        """Slopes are searched for as logarithms, so that curves fall with both time and risk."""
        time_slopes, risk_slopes = np.split(np.exp(point[2:]), [self._n_time_slopes])
        return _Parameters(float(point[0]), float(point[1]), time_slopes, risk_slopes)

    def _loss(self, point: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        level, frailty, time_slopes, risk_slopes = self._parameters(point)
        events, n_rows = self._events, len(weights)
        log_hazards = level + self._times.values(time_slopes) + self._risks.values(risk_slopes)
        log_hazards[:n_rows][~self._outlived_any] = -np.inf
        hazards = _with_frailty(log_hazards, frailty)
        chances = np.maximum(-np.expm1(hazards[events] - hazards[n_rows:]), _TINY)
        loss = (weights * hazards[:n_rows]).sum() - (weights[events] * np.log(chances)).sum()

        by_step = np.where(chances > _TINY, weights[events] * (1 - chances) / chances, 0)
        by_hazard = np.append(weights, -by_step)
        by_hazard[events] += by_step
        rates = -np.expm1(-frailty * hazards) / frailty
        by_log_hazard = by_hazard * rates
        gradient = np.r_[
            by_log_hazard.sum(),
            (by_hazard * (rates - hazards)).sum() / frailty + frailty / _FRAILTY_SCALE**2,
            self._times.slope_gradient(by_log_hazard) * time_slopes,
            self._risks.slope_gradient(by_log_hazard) * risk_slopes,
        ]

        bends = np.diff(point[2:]) / _BEND_SCALE
        bends[np.arange(len(bends)) == self._n_time_slopes - 1] = 0  # from time's last slope to risk's first
        gradient[2:] -= np.diff(bends, prepend=0, append=0) / _BEND_SCALE
        return float(loss + (np.square(bends).sum() + (frailty / _FRAILTY_SCALE) ** 2) / 2), gradient
