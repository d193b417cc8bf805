"""The one training loop: AdamW, a warm-up and a cosine, averaged weights, early stopping and a deadline."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sapwood.neural.layers import Random
from sapwood.neural.limits import MOST_WEIGHTS
from sapwood.neural.machine import by_rows, one_torch_thread, pieces_of, spread
from sapwood.runtime.errors import SettingError
from sapwood.runtime.threads import stop_if_cancelled

_WARM_UP = 0.04
_AVERAGED_SHARE = 0.1
_STEPS_BETWEEN_AVERAGES = 4
_BATCHES_SORTED_TOGETHER = 16


@dataclass(frozen=True)
class Plan:
    """How to train. A learner fills in what the user left as None. `deadline` is on the monotonic clock."""

    seed: int
    device: torch.device
    n_threads: int
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    patience: int | None = None
    deadline: float = math.inf

    def or_else(self, **defaults: Any) -> "Plan":
        return Plan(**defaults | {name: value for name, value in vars(self).items() if value is not None})


class Lesson(NamedTuple):
    """What to learn. `losses(network, rows, random)` has one entry a row; held-out rows get no generator.

    `sizes` is the work that each row takes, such as its tokens, and `piece` is the work for one task.
    """

    losses: Callable[[Any, np.ndarray, Random], Tensor]
    sizes: np.ndarray
    piece: int
    weight: np.ndarray
    trains: np.ndarray
    held: np.ndarray


class History(NamedTuple):
    """The held-out loss after each epoch (empty with no such rows), and how training ended."""

    validation_loss: np.ndarray
    n_epochs: int
    out_of_time: bool


def usable_weights(weight: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Row weights up to 1. No row outweighs the lightest 99% together, or it would fill every batch."""
    if weight is None:
        return np.ones(n_rows)
    weight = weight / weight.max()
    weight = np.minimum(weight, np.sort(weight)[: max(int(0.99 * n_rows), 2)].sum())
    return np.asarray(np.maximum(weight / weight.max(), 1e-100))


def check_size(network: nn.Module) -> int:
    """Count the weights of a network, built empty, and refuse one that is too large to train."""
    if (count := sum(weight.numel() for weight in network.parameters())) > MOST_WEIGHTS:
        raise SettingError(f"The network would have {count:,} weights; the limit is {MOST_WEIGHTS:,}.")
    return count


def train(
    network: nn.Module,
    lesson: Lesson,
    plan: Plan,
    random: np.random.Generator,
    after_epoch: Callable[[], None] = lambda: None,
) -> History:
    """Leave in `network`, on the plan's device, the running average of weights that validated best."""
    assert plan.epochs and plan.batch_size and plan.learning_rate
    with one_torch_thread():
        learner = copy.deepcopy(network.to(plan.device))
        average = copy.deepcopy(network)
        optimiser = _optimiser(learner, plan)
        n_steps = plan.epochs * math.ceil(len(lesson.trains) / plan.batch_size)
        losses: list[float] = []
        step, epoch, out_of_time = 0, 0, False
        while epoch < plan.epochs and not out_of_time:
            epoch += 1
            batches = _batches(lesson, plan.batch_size, random)
            for rows in batches:
                stop_if_cancelled()
                step += 1
                for group in optimiser.param_groups:
                    group["lr"] = plan.learning_rate * schedule(step, n_steps)
                _check_finite(_find_gradients(learner, lesson, rows, plan, random), epoch, plan)
                optimiser.step()
                out_of_time = time.monotonic() > plan.deadline
                if out_of_time or rows is batches[-1] or step % _STEPS_BETWEEN_AVERAGES == 0:
                    _move_towards(
                        average, learner, min(_STEPS_BETWEEN_AVERAGES / (_AVERAGED_SHARE * step), 1)
                    )
                if out_of_time:
                    break
            after_epoch()
            if len(lesson.held):
                losses.append(_mean_loss(average, lesson, lesson.held, plan))
                _check_finite(losses[-1], epoch, plan)
            waited = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
            if not waited:
                network.load_state_dict(average.state_dict())
            elif waited == plan.patience:
                break
        _check_finite(_mean_loss(network, lesson, rows, plan), epoch, plan)
    return History(np.array(losses), epoch, out_of_time and step < n_steps)


def schedule(step: int, n_steps: int) -> float:
    """The share of the learning rate at a step, counted from 1."""
    return min(step / (_WARM_UP * n_steps), 1) * (1 + math.cos(math.pi * (step - 1) / n_steps)) / 2


def _optimiser(network: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {"params": [own for own in network.parameters() if own.ndim > 1], "weight_decay": plan.weight_decay},
        {"params": [own for own in network.parameters() if own.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _batches(lesson: Lesson, batch_size: int, random: np.random.Generator) -> list[np.ndarray]:
    """An epoch's batches, each of rows of like size.

    Rows come as often as their weights say, which is steadier than weighing their losses; with equal
    weights each comes once.
    """
    rows = random.permutation(lesson.trains)
    ends = np.cumsum(lesson.weight[rows])
    marks = (np.arange(len(rows)) + random.uniform(0.001, 0.999)) * (ends[-1] / len(rows))
    rows = random.permutation(rows[np.searchsorted(ends, marks)])
    runs = np.arange(len(rows)) // (batch_size * _BATCHES_SORTED_TOGETHER)
    batches = np.array_split(rows[np.lexsort((lesson.sizes[rows], runs))], math.ceil(len(rows) / batch_size))
    return [batches[index] for index in random.permutation(len(batches))]


def _find_gradients(
    network: nn.Module, lesson: Lesson, rows: np.ndarray, plan: Plan, random: np.random.Generator
) -> float:
    """Set the clipped gradients of the batch's mean loss, summed over its pieces in order; return it."""
    weights = list(network.parameters())

    def of_piece(task: tuple[np.ndarray, np.random.Generator]) -> tuple[float, tuple[Tensor, ...]]:
        loss = lesson.losses(network, rows[task[0]], task[1]).sum() / len(rows)
        return loss.item(), torch.autograd.grad(loss, weights, materialize_grads=True)

    pieces = pieces_of(lesson.sizes[rows], lesson.piece)
    tasks = list(zip(pieces, random.spawn(len(pieces)), strict=True))
    total = 0.0
    network.zero_grad()
    for start in range(0, len(tasks), plan.n_threads):  # so that memory holds one gradient a thread
        for loss, gradients in spread(
            of_piece, tasks[start : start + plan.n_threads], plan.n_threads, learning=True
        ):
            total += loss
            for weight, gradient in zip(weights, gradients, strict=True):
                # The fused optimiser reads a gradient as if it were laid out like its weight.
                weight.grad = gradient.contiguous() if weight.grad is None else weight.grad + gradient
    nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
    return total


@torch.no_grad()
def _move_towards(average: nn.Module, network: nn.Module, share: float) -> None:
    for own, other in zip(average.parameters(), network.parameters(), strict=True):
        own.lerp_(other, share)


def _mean_loss(network: nn.Module, lesson: Lesson, rows: np.ndarray, plan: Plan) -> float:
    losses = by_rows(
        lambda at: lesson.losses(network, rows[at], None), lesson.sizes[rows], lesson.piece, plan.n_threads
    )
    return float(np.average(losses, weights=lesson.weight[rows]))


def _check_finite(loss: float, epoch: int, plan: Plan) -> None:
    if not math.isfinite(loss):
        raise SettingError(
            f"The loss stopped being finite in epoch {epoch}; "
            f"try a learning_rate below {plan.learning_rate:g}, or less weight_decay."
        )
