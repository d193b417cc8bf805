"""The losses whose gradients a kernel can compute between trees, so that it runs round after round.

Any other loss gives the same model through `write_gradients`, with a call from Python for each round.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.data.labels import Labels
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.classification import (
    LogLossObjective,
    logistic_gradients,
    softmax_gradients,
    softmax_work,
)
from sapwood.learn.objectives.kernels import weights_for_kernel
from sapwood.learn.objectives.regression import (
    PoissonObjective,
    SquaredErrorObjective,
    clipped_gradients,
    poisson_gradients,
)
from sapwood.learn.objectives.survival import (
    AftObjective,
    CoxObjective,
    CoxSums,
    aft_gradients,
    cox_gradients,
    make_cox_sums,
    sum_hazards,
)
from sapwood.learn.objectives.tweedie import GammaObjective, TweedieObjective, tweedie_gradients
from sapwood.runtime.compiler.jit import kernel

_NONE, _SQUARED, _LOG_LOSS, _POISSON, _TWEEDIE, _AFT, _COX = range(7)

# By exact type, since a subclass has gradients of its own.
_KINDS: dict[type[Objective], int] = {
    SquaredErrorObjective: _SQUARED,
    LogLossObjective: _LOG_LOSS,
    PoissonObjective: _POISSON,
    TweedieObjective: _TWEEDIE,
    GammaObjective: _TWEEDIE,
    AftObjective: _AFT,
    CoxObjective: _COX,
}


class CompiledLoss(NamedTuple):
    """A loss and its labels, of the same types for every loss. `kind` is 0 for one that is not compiled."""

    kind: int
    per_unit: float
    log_unit: float
    power: float
    numbers: np.ndarray
    classes: np.ndarray
    event: np.ndarray
    weight: np.ndarray
    cox: CoxSums
    work: np.ndarray  # a block for each thread


def compiled_loss(objectives: Sequence[Objective], labels: Labels, n_threads: int) -> CompiledLoss:
    """There is an objective for each target, and only a single target's is compiled."""
    objective, labels = objectives[0], labels.of_target(0)
    kind = _KINDS.get(type(objective), _NONE) if len(objectives) == 1 else _NONE
    unit = objective.scale if isinstance(objective, AftObjective) else objective.unit
    return CompiledLoss(
        kind,
        1 / unit,
        math.log(unit),
        float(objective.variance_power or 0),
        np.empty(0) if kind in (_NONE, _LOG_LOSS) else labels.y,
        labels.y if kind == _LOG_LOSS else np.empty(0, np.uint16),
        np.empty(0, bool) if labels.event is None else labels.event,
        weights_for_kernel(labels),
        make_cox_sums(labels if kind == _COX else None),
        np.stack([softmax_work(objective.n_outputs)] * n_threads),
    )


@kernel(inner=True)
def start_round(loss: CompiledLoss, scores: np.ndarray) -> None:
    """What one thread must do before any writes gradients."""
    if loss.kind == _COX:
        sum_hazards(loss.cox, loss.weight, scores[0])


@kernel(inner=True)
def write_gradients(
    loss: CompiledLoss, scores: np.ndarray, start: int, stop: int, thread: int, out: np.ndarray
) -> None:
    """As `Objective.write_gradients`."""
    y, weight = loss.numbers[start:stop], loss.weight[start:stop]
    score, pairs = scores[0, start:stop], out[0, start:stop]
    if loss.kind == _SQUARED:
        clipped_gradients(y, weight, score, loss.per_unit, np.inf, pairs)
    elif loss.kind == _POISSON:
        poisson_gradients(y, weight, score, loss.per_unit, pairs)
    elif loss.kind == _TWEEDIE:
        tweedie_gradients(y, weight, score, loss.power, loss.per_unit, loss.log_unit, pairs)
    elif loss.kind == _AFT:
        aft_gradients(y, loss.event[start:stop], weight, score, loss.per_unit, pairs)
    elif loss.kind == _COX:
        cox_gradients(loss.cox, start, pairs)
    elif len(scores) == 1:
        logistic_gradients(loss.classes[start:stop], weight, score, pairs)
    else:
        softmax_gradients(loss.classes[start:stop], weight, scores, start, loss.work[thread], out)
