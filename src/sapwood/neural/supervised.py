"""What the table and sequence transformers share: labels, losses, validation splits and ensembling."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sapwood.data.dataset import Dataset
from sapwood.data.split import N_FOLD_IDS, Holdout, Split, holdout_of
from sapwood.learn.out_of_fold import few_enough
from sapwood.model.checks import require
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import Scorer
from sapwood.model.trees.ensemble import Link
from sapwood.neural.execution import torch_map
from sapwood.neural.training import EpochHistory, TrainerParams, clipped_weights
from sapwood.neural.weights import HoldsNetworks
from sapwood.runtime import clock, progress
from sapwood.table.schema import Schema
from sapwood.table.target import Target

Member = TypeVar("Member")
Loss = Callable[[Tensor, Tensor | np.ndarray], Tensor]
"""From outputs and their row numbers to a loss for each row."""

_MAX_AUTO_MEMBERS = 5
_MIN_STEPS = 300
_EPOCH_RANGE = (8, 25)


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkScorer(HoldsNetworks, Scorer):
    """A score is `shift + scale *` the networks' mean output. `schema` and `targets` give their sizes."""

    schema: Schema
    targets: tuple[Target, ...]
    shift: float
    scale: float

    @property
    def link(self) -> Link:
        n_classes = self.targets[0].n_classes
        return "identity" if not n_classes else "logistic" if n_classes == 2 else "softmax"

    @property
    def unit(self) -> float:
        return self.scale

    @property
    def n_outputs(self) -> int:
        return output_count(self.targets[0])

    def scaled(self, outputs: np.ndarray) -> np.ndarray:
        return self.shift + self.scale * outputs.astype(np.float64)

    def check(self) -> None:
        """Check that what was loaded is consistent."""
        require(math.isfinite(self.shift) and math.isfinite(self.scale), "its target's scale is not finite")


def output_count(target: Target) -> int:
    """One for a number or two classes; else one a class."""
    return 1 if target.classes is None or len(target.classes) == 2 else len(target.classes)


class HoldoutSplit(NamedTuple):
    train_rows: np.ndarray
    val_rows: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """The targets and weights of the training rows, then of the user's validation rows, if any.

    `validation_fraction` is 0 where no rows are to be held out.
    """

    target: Target
    y: np.ndarray
    weight: np.ndarray
    split: Split
    validation_fraction: float

    @classmethod
    def of(
        cls, dataset: Dataset, validation: Dataset | None, split: Split, validation_fraction: float
    ) -> "TrainingLabels":
        parts = [dataset] if validation is None else [dataset, validation]
        y = np.concatenate([part.y[:, 0] for part in parts])
        weight = np.concatenate([clipped_weights(part.weight, part.n_rows) for part in parts])
        return cls(dataset.targets[0], y, weight, split, validation_fraction)

    @functools.cached_property
    def scaling(self) -> tuple[float, float]:
        """The shift and scale that give a numeric target unit variance."""
        if self.target.classes is not None:
            return 0.0, 1.0
        y, weight = (own[: len(self.split.fold_ids)] for own in (self.y, self.weight))
        unit = float(np.abs(y).max()) or 1.0  # so that no square overflows
        mean = np.average(y / unit, weights=weight)
        return float(mean * unit), float(np.sqrt(np.average((y / unit - mean) ** 2, weights=weight)) * unit)

    def scorer_fields(self) -> dict[str, Any]:
        return {"targets": (self.target,), "shift": self.scaling[0], "scale": self.scaling[1]}

    def loss_function(self, device: torch.device) -> Loss:
        """Each row's log-loss, or its squared error in units of the target's variance."""
        classes = self.target.classes
        y = (self.y - self.scaling[0]) / (self.scaling[1] or 1)
        targets = (
            torch.from_numpy(y)
            .to(torch.float32 if classes is None or len(classes) == 2 else torch.int64)
            .to(device)
        )

        def losses(outputs: Tensor, rows: Tensor | np.ndarray) -> Tensor:
            if classes is None:
                return (outputs[:, 0] - targets[rows]).square()
            if len(classes) == 2:
                return functional.binary_cross_entropy_with_logits(
                    outputs[:, 0], targets[rows], reduction="none"
                )
            return functional.cross_entropy(outputs, targets[rows], reduction="none")

        return losses

    def splits(self, count: int) -> list[HoldoutSplit]:
        """A split for each member. They hold out different rows, unless time or the user says which."""
        fold_ids = self.split.fold_ids
        if len(self.y) > len(fold_ids) or not self.validation_fraction:
            return [HoldoutSplit(np.arange(len(fold_ids)), np.arange(len(fold_ids), len(self.y)))] * count
        size = holdout_of(self.validation_fraction).stop
        firsts = range(0, 1 if self.split.ordering == "time" else N_FOLD_IDS - size + 1, size)
        holdouts = (Holdout(first, first + size) for first in firsts)
        splits = (
            HoldoutSplit(*map(np.flatnonzero, (own.trains(fold_ids), own.validates(fold_ids))))
            for own in holdouts
        )
        usable = list(itertools.islice((own for own in splits if all(map(len, own))), count))
        usable = usable or [HoldoutSplit(np.arange(len(fold_ids)), np.arange(0))]
        return [usable[member % len(usable)] for member in range(count)]


class NetworkFit(NamedTuple):
    """A model, its first member's history, and each row's prediction by members that held it out, or NaN."""

    model: FittedModel
    history: EpochHistory
    held_out: np.ndarray

    @classmethod
    def of(cls, scorer: NetworkScorer, history: EpochHistory, held_out: np.ndarray) -> "NetworkFit":
        return cls(FittedModel(scorer.schema, scorer.targets, scorer), history, held_out)


def allocate_budget(
    params: TrainerParams, n_members: int | None, n_rows: int, budget_epochs: float, target_steps: int
) -> tuple[TrainerParams, int]:
    """Spend the budget on epochs first and then on members, where the user left them as "auto"."""
    assert params.batch_size
    n_batches = math.ceil(n_rows / params.batch_size)
    wanted = max(int(np.clip(target_steps / n_batches, *_EPOCH_RANGE)), math.ceil(_MIN_STEPS / n_batches))
    epochs = params.epochs or int(np.clip(budget_epochs, 2, wanted))
    params = params.with_defaults(epochs=epochs, patience=max(epochs // 4, 5))
    return params, n_members or int(np.clip(budget_epochs / max(epochs, wanted), 1, _MAX_AUTO_MEMBERS))


def fit_members(
    fit: Callable[[HoldoutSplit, np.random.Generator, Callable[[], None]], tuple[Member, EpochHistory]],
    splits: list[HoldoutSplit],
    params: TrainerParams,
) -> tuple[tuple[Member, ...], EpochHistory, list[HoldoutSplit]]:
    """Fit a member on each split. Those that ran out of time are dropped if any other finished."""
    epochs = itertools.count(1)

    def after_epoch() -> None:
        progress.report("epochs", next(epochs), len(splits) * (params.epochs or 0))

    def attempt(index: int) -> tuple[Member, EpochHistory, HoldoutSplit] | None:
        if index and clock.monotonic() > params.deadline:
            return None
        return *fit(splits[index], np.random.default_rng([params.seed, index]), after_epoch), splits[index]

    begun = [own for own in torch_map(attempt, range(len(splits)), params.n_threads, with_grad=True) if own]
    members, histories, used = zip(*([own for own in begun if not own[1].out_of_time] or begun), strict=True)
    return members, histories[0], list(used)


def held_out_predictions(
    labels: TrainingLabels, splits: list[HoldoutSplit], outputs: Callable[[int, np.ndarray], np.ndarray]
) -> np.ndarray:
    """For a numeric target, predictions from `outputs(member, rows)` for a sample of the held-out rows."""
    sums, counts = np.zeros((2, len(labels.y)))
    if labels.target.classes is None and splits:
        held = np.unique(np.concatenate([split.val_rows for split in splits]))
        for member, split in enumerate(splits):
            if len(rows := np.intersect1d(split.val_rows, held[few_enough(len(held))])):
                sums[rows] += outputs(member, rows)[:, 0]
                counts[rows] += 1
    return labels.scaling[0] + labels.scaling[1] * sums / np.where(counts, counts, np.nan)
