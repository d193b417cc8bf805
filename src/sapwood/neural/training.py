"""The training loop: AdamW, warm-up and cosine decay, weight averaging, early stopping and a deadline."""

import copy
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sapwood.neural.devices import RowIndex, moved, row_indices
from sapwood.neural.execution import chunks_of, one_torch_thread, torch_map
from sapwood.neural.layers import Random
from sapwood.neural.limits import MAX_WEIGHTS
from sapwood.neural.precision import Precision, choose_precision, products_in
from sapwood.runtime import clock
from sapwood.runtime.errors import SettingError
from sapwood.runtime.threads import stop_if_cancelled

_WARM_UP = 0.04
_AVERAGED_SHARE = 0.1
_STEPS_BETWEEN_AVERAGES = 4
_BATCHES_SORTED_TOGETHER = 16


@dataclass(frozen=True)
class TrainerParams:
    """None stands for "auto", which each kind of network fills in. `deadline` is on the monotonic clock."""

    seed: int
    device: torch.device
    n_threads: int
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    patience: int | None = None
    deadline: float = math.inf
    precision: Precision | None = None

    def with_defaults(self, **defaults: Any) -> "TrainerParams":
        return TrainerParams(
            **defaults | {name: value for name, value in vars(self).items() if value is not None}
        )


class TrainingTask(NamedTuple):
    """A loss and its rows. `losses(network, rows, random)` has one entry a row; validation passes None.

    `sizes` is each row's cost, such as its tokens. A batch is cut into chunks that cost up to `chunk_size`,
    which threads share out.
    """

    losses: Callable[[Any, RowIndex, Random], Tensor]
    sizes: np.ndarray
    chunk_size: int
    weight: np.ndarray
    train_rows: np.ndarray
    val_rows: np.ndarray


class EpochHistory(NamedTuple):
    """The validation loss after each epoch (empty without validation rows), and how training ended."""

    validation_loss: np.ndarray
    n_epochs: int
    out_of_time: bool


def clipped_weights(weight: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Row weights up to 1. No row outweighs the lightest 99% together, or it would fill every batch."""
    if weight is None:
        return np.ones(n_rows)
    weight = weight / weight.max()
    weight = np.minimum(weight, np.sort(weight)[: max(int(0.99 * n_rows), 2)].sum())
    return np.asarray(np.maximum(weight / weight.max(), 1e-100))


def check_size(network: nn.Module) -> int:
    """Count the weights of a network, built empty, and refuse one that is too large to train."""
    if (count := sum(weight.numel() for weight in network.parameters())) > MAX_WEIGHTS:
        raise SettingError(f"The network would have {count:,} weights; the limit is {MAX_WEIGHTS:,}.")
    return count


def train(
    network: nn.Module,
    task: TrainingTask,
    params: TrainerParams,
    random: np.random.Generator,
    after_epoch: Callable[[], None] = lambda: None,
) -> EpochHistory:
    """Train `network` in place. It ends on the device, with the averaged weights that validated best.

    Within an epoch nothing is read back from the device, so the loss is checked at the epoch's end.
    """
    assert params.epochs and params.batch_size and params.learning_rate
    with one_torch_thread():
        learner = copy.deepcopy(moved(network, params.device))
        average = copy.deepcopy(network)
        optimiser = _optimiser(learner, params)
        precision = choose_precision(params.precision, params.device, network)
        n_steps = params.epochs * math.ceil(len(task.train_rows) / params.batch_size)
        losses: list[float] = []
        step, epoch, out_of_time = 0, 0, False
        while epoch < params.epochs and not out_of_time:
            epoch += 1
            batches = _chunked(_batches(task, params.batch_size, random), task, params.device)
            training_loss = torch.zeros((), device=params.device)
            for batch in batches:
                stop_if_cancelled()
                step += 1
                for group in optimiser.param_groups:
                    group["lr"] = params.learning_rate * schedule(step, n_steps)
                training_loss += _set_gradients(learner, task, batch, params.n_threads, random, precision)
                optimiser.step()
                out_of_time = clock.monotonic() > params.deadline
                if out_of_time or batch is batches[-1] or step % _STEPS_BETWEEN_AVERAGES == 0:
                    _move_towards(
                        average, learner, min(_STEPS_BETWEEN_AVERAGES / (_AVERAGED_SHARE * step), 1)
                    )
                if out_of_time:
                    break
            _check_finite(training_loss.item(), epoch, params)
            after_epoch()
            if len(task.val_rows):
                losses.append(_mean_loss(average, task, task.val_rows, params))
                _check_finite(losses[-1], epoch, params)
            epochs_since_best = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
            if not epochs_since_best:
                network.load_state_dict(average.state_dict())
            elif epochs_since_best == params.patience:
                break
        _check_finite(_mean_loss(network, task, batch[0].host, params), epoch, params)
    return EpochHistory(np.array(losses), epoch, out_of_time and step < n_steps)


def schedule(step: int, n_steps: int) -> float:
    """The share of the learning rate at a step, counted from 1."""
    return min(step / (_WARM_UP * n_steps), 1) * (1 + math.cos(math.pi * (step - 1) / n_steps)) / 2


def _optimiser(network: nn.Module, params: TrainerParams) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {
            "params": [own for own in network.parameters() if own.ndim > 1],
            "weight_decay": params.weight_decay,
        },
        {"params": [own for own in network.parameters() if own.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=params.device.type in ("cpu", "cuda") or None)


def _batches(task: TrainingTask, batch_size: int, random: np.random.Generator) -> list[np.ndarray]:
    """An epoch's batches. Each has rows of similar size, which saves padding.

    Rows are sampled systematically in proportion to their weights, which is steadier than weighting their
    losses. With equal weights each row comes once.
    """
    rows = random.permutation(task.train_rows)
    ends = np.cumsum(task.weight[rows])
    marks = (np.arange(len(rows)) + random.uniform(0.001, 0.999)) * (ends[-1] / len(rows))
    rows = random.permutation(rows[np.searchsorted(ends, marks)])
    runs = np.arange(len(rows)) // (batch_size * _BATCHES_SORTED_TOGETHER)
    batches = np.array_split(rows[np.lexsort((task.sizes[rows], runs))], math.ceil(len(rows) / batch_size))
    return [batches[index] for index in random.permutation(len(batches))]


def _chunked(batches: list[np.ndarray], task: TrainingTask, device: torch.device) -> list[list[RowIndex]]:
    """Each batch as its chunks' indices."""
    chunks = [[rows[at] for at in chunks_of(task.sizes[rows], task.chunk_size)] for rows in batches]
    indices = iter(row_indices(list(itertools.chain.from_iterable(chunks)), device))
    return [list(itertools.islice(indices, len(batch))) for batch in chunks]


def _set_gradients(
    network: nn.Module,
    task: TrainingTask,
    batch: list[RowIndex],
    n_threads: int,
    random: np.random.Generator,
    precision: Precision,
) -> Tensor:
    """Set the clipped gradients of the batch's mean loss, summed over its chunks in order; return it."""
    weights, n_rows = list(network.parameters()), sum(len(chunk.host) for chunk in batch)

    def backpropagate(job: tuple[RowIndex, np.random.Generator]) -> tuple[Tensor, tuple[Tensor, ...]]:
        with products_in(precision, weights[0].device):
            loss = task.losses(network, *job).sum() / n_rows
        return loss.detach(), torch.autograd.grad(loss, weights, materialize_grads=True)

    jobs, losses = list(zip(batch, random.spawn(len(batch)), strict=True)), []
    network.zero_grad()
    for start in range(0, len(jobs), n_threads):  # so that memory holds one gradient a thread
        for loss, gradients in torch_map(
            backpropagate, jobs[start : start + n_threads], n_threads, with_grad=True
        ):
            losses.append(loss)
            for weight, gradient in zip(weights, gradients, strict=True):
                # The fused optimiser reads a gradient as if it were laid out like its weight.
                weight.grad = gradient.contiguous() if weight.grad is None else weight.grad + gradient
    nn.utils.clip_grad_norm_(weights, 1.0)
    return torch.stack(losses).sum()


@torch.no_grad()
def _move_towards(average: nn.Module, network: nn.Module, share: float) -> None:
    for own, other in zip(average.parameters(), network.parameters(), strict=True):
        own.lerp_(other, share)


def _mean_loss(network: nn.Module, task: TrainingTask, rows: np.ndarray, params: TrainerParams) -> float:
    (chunks,) = _chunked([rows], task, params.device)
    losses = torch.cat(torch_map(lambda chunk: task.losses(network, chunk, None), chunks, params.n_threads))
    weight = task.weight[np.concatenate([chunk.host for chunk in chunks])]
    return float(np.average(losses.cpu().numpy(), weights=weight))


def _check_finite(loss: float, epoch: int, params: TrainerParams) -> None:
    if not math.isfinite(loss):
        raise SettingError(
            f"The loss stopped being finite in epoch {epoch}; "
            f"try a learning_rate below {params.learning_rate:g}, or less weight_decay."
        )
