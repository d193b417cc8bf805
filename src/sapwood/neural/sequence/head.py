"""A linear head on frozen features: a convex fit, with its L2 penalty chosen by cross-validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sapwood.neural.devices import CPU
from sapwood.neural.execution import torch_map
from sapwood.neural.supervised import HoldoutSplit, TrainingLabels, held_out_predictions, output_count
from sapwood.runtime.threads import stop_if_cancelled

# Each is weighed against the summed loss, for features whose variances add up to 1.
_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4)
_DEFAULT_PENALTY_INDEX = 5
_MAX_STEPS = 60


def fit_head(
    features: np.ndarray, labels: TrainingLabels, rows: np.ndarray, splits: list[HoldoutSplit], n_threads: int
) -> tuple[dict[str, Any], np.ndarray]:
    """The head's weights, fitted on `rows`, and held-out predictions from the fits that chose its penalty."""
    centre, scale = features[rows].mean(axis=0), features[rows].std(axis=0)
    scale = (scale + 0.05 * scale.mean() + 1e-4) * np.float32(np.sqrt(features.shape[1]))
    standard = torch.from_numpy((features - centre) / scale)
    row_losses = labels.loss_function(CPU)
    splits = [split for split in splits if len(split.val_rows)]

    def try_all(split: HoldoutSplit) -> list[Tensor]:
        held = standard[split.val_rows]
        return [
            held @ weight.T + bias
            for weight, bias in _regularisation_path(standard, labels, split.train_rows, len(_PENALTIES))
        ]

    def loss_of(index: int) -> float:
        losses = (
            row_losses(own[index], split.val_rows).numpy() for own, split in zip(tried, splits, strict=True)
        )
        return sum(
            float(own @ labels.weight[split.val_rows]) for own, split in zip(losses, splits, strict=True)
        )

    tried = torch_map(try_all, splits, n_threads, with_grad=True)
    best = int(np.argmin(torch_map(loss_of, range(len(_PENALTIES)), 1))) if splits else _DEFAULT_PENALTY_INDEX
    weight, bias = torch_map(
        lambda own: [*_regularisation_path(standard, labels, own, best + 1)][-1], [rows], 1, with_grad=True
    )[0]
    raw = weight.numpy() / scale

    def outputs(fold: int, at: np.ndarray) -> np.ndarray:
        return tried[fold][best].numpy()[np.searchsorted(splits[fold].val_rows, at)]

    head = {"head.weight": raw, "head.bias": bias.numpy() - (raw * centre).sum(axis=1)}
    return head, held_out_predictions(labels, splits, outputs)


def _regularisation_path(
    features: Tensor, labels: TrainingLabels, rows: np.ndarray, count: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """The weights and bias under each of the first `count` penalties, each fit starting from the last."""
    x, shares = features[rows], torch.from_numpy(labels.weight[rows] / labels.weight[rows].sum()).float()
    weight = torch.zeros(output_count(labels.target), x.shape[1], requires_grad=True)
    bias, row_losses = torch.zeros(len(weight), requires_grad=True), labels.loss_function(CPU)

    def objective() -> Tensor:
        stop_if_cancelled()
        weight.grad = bias.grad = None
        loss = row_losses(x @ weight.T + bias, rows) @ shares + penalty / 2 * weight.square().sum()
        torch.autograd.backward(loss)
        return loss.detach()

    for strength in _PENALTIES[:count]:
        penalty = strength / len(rows)
        solver: Any = torch.optim.LBFGS(
            [weight, bias], max_iter=_MAX_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )
        solver.step(objective)
        yield weight.detach().clone(), bias.detach().clone()
