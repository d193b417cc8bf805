"""A linear head on frozen features: a convex fit, with the penalty that held-out rows like best."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sapwood.neural.machine import spread
from sapwood.neural.supervised import Split, Study, held_out_predictions, output_count
from sapwood.runtime.threads import stop_if_cancelled

# Each is weighed against the summed loss, for features whose variances add up to 1.
_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4)
_PENALTY_UNCHECKED = 5
_MOST_STEPS = 60


def fit_head(
    features: np.ndarray, study: Study, rows: np.ndarray, splits: list[Split], n_threads: int
) -> tuple[dict[str, Any], np.ndarray]:
    """The head's weights, fitted on `rows`, and held-out predictions from the fits that chose its penalty."""
    centre, scale = features[rows].mean(axis=0), features[rows].std(axis=0)
    scale = (scale + 0.05 * scale.mean() + 1e-4) * np.float32(np.sqrt(features.shape[1]))
    standard = torch.from_numpy((features - centre) / scale)
    splits = [split for split in splits if len(split.held)]

    def try_all(split: Split) -> list[Tensor]:
        held = standard[split.held]
        return [
            held @ weight.T + bias for weight, bias in _path(standard, study, split.trains, len(_PENALTIES))
        ]

    def loss_of(place: int) -> float:
        losses = (
            study.losses(own[place], split.held).numpy() for own, split in zip(tried, splits, strict=True)
        )
        return sum(float(own @ study.weight[split.held]) for own, split in zip(losses, splits, strict=True))

    tried = spread(try_all, splits, n_threads, learning=True)
    best = int(np.argmin(spread(loss_of, range(len(_PENALTIES)), 1))) if splits else _PENALTY_UNCHECKED
    weight, bias = spread(lambda own: [*_path(standard, study, own, best + 1)][-1], [rows], 1, learning=True)[
        0
    ]
    raw = weight.numpy() / scale

    def outputs(fold: int, at: np.ndarray) -> np.ndarray:
        return tried[fold][best].numpy()[np.searchsorted(splits[fold].held, at)]

    head = {"head.weight": raw, "head.bias": bias.numpy() - (raw * centre).sum(axis=1)}
    return head, held_out_predictions(study, splits, outputs)


def _path(features: Tensor, study: Study, rows: np.ndarray, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The weights and bias under each of the first `count` penalties, each fit starting from the last."""
    x, shares = features[rows], torch.from_numpy(study.weight[rows] / study.weight[rows].sum()).float()
    weight = torch.zeros(output_count(study.target), x.shape[1], requires_grad=True)
    bias = torch.zeros(len(weight), requires_grad=True)

    def objective() -> Tensor:
        stop_if_cancelled()
        weight.grad = bias.grad = None
        loss = study.losses(x @ weight.T + bias, rows) @ shares + penalty / 2 * weight.square().sum()
        torch.autograd.backward(loss)
        return loss.detach()

    for strength in _PENALTIES[:count]:
        penalty = strength / len(rows)
        solver: Any = torch.optim.LBFGS(
            [weight, bias], max_iter=_MOST_STEPS, history_size=10, line_search_fn="strong_wolfe"
        )
        solver.step(objective)
        yield weight.detach().clone(), bias.detach().clone()
