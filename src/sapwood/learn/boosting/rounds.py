"""The training loop, for one booster or for several folds in step, with or without early stopping."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.learn.boosting.best_round import BestRound
from sapwood.learn.boosting.callbacks import (
    BoostingRound,
    Callback,
    History,
    PrintMetrics,
    RecordHistory,
    ReportProgress,
)
from sapwood.learn.boosting.engine.booster import Booster
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.metrics.base import Metric
from sapwood.runtime import clock
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import thread_map

MAX_ROUNDS = 5000

_SECONDS_PER_STEP = 0.05  # that folds run apart before their results are compared

_Values = dict[str, dict[str, float]]
_Curves = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Stopping:
    """When a run ends. `deadline` is a reading of `clock.monotonic`."""

    max_rounds: int = MAX_ROUNDS
    patience: int | None = None
    tolerance: float = 0.0
    deadline: float = math.inf
    is_early: bool = True
    patient_share: float = BOOSTING.patient_share


@dataclass(frozen=True)
class Monitor:
    """What the user watches. `scoring`, a metric for each target, stops the fit in place of the loss."""

    scoring: Sequence[Metric] = ()
    callbacks: Sequence[Callback] = ()
    is_verbose: bool = False


class RunResult(NamedTuple):
    """`curve` is the validation loss after each round that was tried, and `loss` its value at the best one.

    Where the objective's metric is better when higher, both hold its negative.
    """

    loss: float
    curve: np.ndarray
    history: History


def run_rounds(
    boosters: list[Booster],
    rate: float,
    stopping: Stopping,
    label: str,
    monitor: Monitor | None,
    n_threads: int,
) -> RunResult:
    """Boost, and with early stopping leave the boosters at their best mean validation score."""
    recorder, first = RecordHistory(), boosters[0]
    shown: Callback = PrintMetrics(label) if monitor and monitor.is_verbose else ReportProgress(label)
    callbacks: list[Callback] = [recorder, shown, *(monitor.callbacks if monitor else ())]
    loss = first.objectives[0].metric
    judged = monitor.scoring[0] if monitor and monitor.scoring else loss
    sizes = [booster.validation[0].n_rows if booster.validation else 1 for booster in boosters]
    best, started = BestRound(first.n_rounds, judged, loss, stopping.tolerance), clock.monotonic()

    def last_round() -> int:
        if not stopping.is_early:
            return stopping.max_rounds
        return min(best.last_round(stopping.patience, rate, stopping.patient_share), stopping.max_rounds)

    start = done = first.n_rounds
    is_stopped = False
    while (
        not is_stopped and done < last_round() and (done == start or clock.monotonic() <= stopping.deadline)
    ):
        # No step passes `last_round`, which only grows, so the clock has no say in the result.
        pace = (done - start) / max(clock.monotonic() - started, 1e-9) * _SECONDS_PER_STEP
        count = 1 if len(callbacks) > 2 else max(1, min(int(pace), last_round() - done))
        by_fold = thread_map(
            functools.partial(_advance, count, monitor, stopping.is_early), boosters, n_threads
        )
        for values in _averaged(by_fold, sizes, count):
            done += 1
            score = values["validation"][judged.name] if "validation" in values else None
            if stopping.is_early and score is not None:
                best.update(done, score, values["validation"][loss.name])
            total = None if stopping.is_early else stopping.max_rounds
            state = BoostingRound(done, total, "search" if stopping.is_early else "fit", values, score)
            answers = [callback(state) for callback in callbacks]
            is_stopped = any(isinstance(answer, bool | np.bool_) and answer for answer in answers)
    history = recorder.history()
    curve = history.get("validation", {}).get(loss.name, np.empty(0)) * (-1 if loss.higher_is_better else 1)
    if best.round > start:
        thread_map(lambda booster: booster.rewind(best.round), boosters, n_threads)
    if monitor or not stopping.is_early:  # a probe or a member of a blend that goes wrong only loses
        thread_map(Booster.check_fit, boosters, n_threads)
    if not stopping.is_early or done == start:
        return RunResult(math.inf, curve, history)
    if best.round == start:
        raise DataError(f"The validation rows give no value of {judged.name}, so it cannot stop the fit.")
    return RunResult(float(curve[best.round - start - 1]), curve, history)


def _advance(n_rounds: int, monitor: Monitor | None, is_early: bool, booster: Booster) -> _Curves:
    sets = {"train": booster.training_sample} if monitor else {}
    for index, rows in enumerate(
        booster.validation if monitor else booster.validation[: 1 if is_early else 0]
    ):
        sets[f"validation_{index + 1}" if index else "validation"] = rows
    link = booster.objectives[0].link
    metrics = {booster.objectives[0].metric.name: [own.metric for own in booster.objectives]}
    if monitor and monitor.scoring:
        metrics.setdefault(monitor.scoring[0].name, list(monitor.scoring))
    curves: _Curves = {key: {name: [] for name in metrics} for key in sets}
    while n_rounds:
        n_added = booster.add_rounds(n_rounds, "train" in sets)
        n_rounds -= n_added
        for key, rows in sets.items():
            for name, own in metrics.items():
                curves[key][name] += rows.measure_rounds(own, link, n_added)
    return curves


def _averaged(by_fold: Sequence[_Curves], sizes: list[int], n_rounds: int) -> list[_Values]:
    """Each round's values. Folds count by their validation rows; one with no value is left out."""

    def mean(values: list[float]) -> float:
        if math.isnan(sum(values)):
            known = [
                (value, size) for value, size in zip(values, sizes, strict=True) if not math.isnan(value)
            ]
            total = sum(size for _, size in known)
            return math.fsum(value * size for value, size in known) / total if known else math.nan
        return math.fsum(map(operator.mul, values, sizes)) / sum(sizes)

    rounds: list[_Values] = [{rows: {} for rows in by_fold[0]} for _ in range(n_rounds)]
    for rows, curves in by_fold[0].items():
        for name in curves:
            for found, *values in zip(rounds, *(own[rows][name] for own in by_fold), strict=True):
                found[rows][name] = mean(values)
    return rounds
