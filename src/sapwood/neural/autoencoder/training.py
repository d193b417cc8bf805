"""Fitting an autoencoder: its size, the corruption of its inputs, and its loss."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sapwood.neural.autoencoder.network import (
    AnomalyScale,
    AutoencoderConfig,
    AutoencoderModel,
    AutoencoderNetwork,
    TableKind,
    chunk_rows,
)
from sapwood.neural.autoencoder.preprocessing import FeatureScales, InputLayout, Scaling, learn_scales
from sapwood.neural.devices import RowIndex, normal, shuffle_columns, uniform
from sapwood.neural.layers import Random
from sapwood.neural.limits import MAX_LATENT_DIM, MAX_UNITS
from sapwood.neural.supervised import HoldoutSplit
from sapwood.neural.training import EpochHistory, TrainerParams, TrainingTask, check_size, train
from sapwood.neural.weights import arrays_of
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.threads import row_ranges
from sapwood.table.encoded import Encoded

NoiseType = Literal["gaussian", "mask", "swap"]

_DEFAULT_MASK_RATE = 0.15
_BUDGET_PRODUCTS = 7e11  # weights times rows: a minute or two of one core
_TARGET_EPOCHS, _MIN_STEPS = 40, 1500
_MAX_SAMPLE_ROWS = 20_000
_MIN_ERROR = 1e-4  # a smaller mean error is rounding noise, which anomaly scores must not magnify


@dataclass(frozen=True)
class AutoencoderParams:
    """The user's arguments, with None for "auto"."""

    latent_dim: int | None
    hidden: tuple[int, ...] | None
    sparsity: float
    noise: float | None
    noise_type: NoiseType | None
    scaling: Scaling | None

    @property
    def is_shallow(self) -> bool:
        return self.hidden == () or (self.hidden is None and self.sparsity > 0)


class Corruption(NamedTuple):
    """Gaussian noise's standard deviation, in standardised units; else the share of cells touched."""

    kind: NoiseType
    amount: float


class AutoencoderFit(NamedTuple):
    model: AutoencoderModel
    history: EpochHistory
    n_dead_units: int


def fit_autoencoder(
    rows: Encoded,
    requested: AutoencoderParams,
    split: HoldoutSplit,
    table_kind: TableKind,
    params: TrainerParams,
) -> AutoencoderFit:
    layout = InputLayout(rows.schema)
    if layout.n_units > MAX_UNITS:
        raise DataError(
            f"The table has {layout.n_units:,} numbers and categories; the limit is {MAX_UNITS:,}."
        )
    scales, pixel_range = learn_scales(layout, rows, requested.scaling, requested.hidden == ())
    noise = _noise(requested, layout, pixel_range)
    config = _config(requested, layout, noise)
    n_weights = check_size(AutoencoderNetwork(layout, scales, config))
    params = _with_auto_params(params, config, len(split.train_rows), n_weights)
    random = np.random.default_rng(params.seed)
    network, cells_of = (
        AutoencoderNetwork(layout, scales, config, random),
        _cell_reader(layout, scales, rows, params.device),
    )

    def losses(learner: AutoencoderNetwork, at: RowIndex, draws: Random) -> Tensor:
        cells = cells_of(at)
        draws = draws or np.random.default_rng(at.host[0])  # validation rows get the same noise each time
        embeddings: Tensor = learner.encode(
            learner.inputs(corrupted(cells, len(layout.numbers), noise, draws))
        )
        loss: Tensor = learner.errors(learner.decode(embeddings), cells).sum(1)
        return (loss + requested.sparsity * embeddings.sum(1) if config.sparse else loss) / len(
            rows.schema.features
        )

    task = TrainingTask(
        losses, np.ones(rows.n_rows, np.int64), chunk_rows(network), np.ones(rows.n_rows), *split
    )
    epochs = itertools.count(1)
    history = train(
        network, task, params, random, lambda: progress.report("epochs", next(epochs), params.epochs)
    )
    model = AutoencoderModel(
        rows.schema, scales, config, arrays_of(network), AnomalyScale(1.0, 1.0), table_kind
    ).on(params.device)
    sample = rows.take(np.sort(random.permutation(rows.n_rows)[:_MAX_SAMPLE_ROWS]))
    anomaly_scale = AnomalyScale(
        *model.anomaly_parts(sample, params.n_threads).mean(axis=0).clip(_MIN_ERROR).tolist()
    )
    n_dead_units = np.sum(~model.embeddings(sample, params.n_threads).any(axis=0)) if config.sparse else 0
    return AutoencoderFit(replace(model, anomaly_scale=anomaly_scale), history, int(n_dead_units))


def corrupted(cells: Tensor, n_numbers: int, noise: Corruption, random: np.random.Generator) -> Tensor:
    """A batch's cells with noise. Gaussian noise leaves categories alone."""
    if not noise.amount:
        return cells
    if noise.kind == "gaussian":
        noisy = cells.clone()
        noisy[:, :n_numbers] += noise.amount * normal(random, cells[:, :n_numbers])
        return noisy
    # The rate varies by row, so that the network sees both complete rows and nearly empty ones.
    rates = noise.amount + min(noise.amount, 1 - noise.amount) * (
        2 * uniform(random, cells[:, :1], np.float64) - 1
    )
    touched = uniform(random, cells) < rates
    if noise.kind == "mask":
        return cells.masked_fill(touched, math.nan)
    return torch.where(touched, shuffle_columns(random, cells), cells)


def _noise(requested: AutoencoderParams, layout: InputLayout, pixel_range: float | None) -> Corruption:
    if requested.noise is None and requested.noise_type is None:
        return Corruption("mask", 0.0 if requested.is_shallow or pixel_range else _DEFAULT_MASK_RATE)
    kind = requested.noise_type or ("swap" if len(layout.categories) else "gaussian")
    amount = _DEFAULT_MASK_RATE if requested.noise is None else requested.noise
    if kind != "gaussian" and amount >= 1:
        raise SettingError(
            f"For noise_type={kind!r}, noise is a share of the cells, below 1, not {amount!r}."
        )
    if kind == "gaussian" and amount and not len(layout.numbers):
        raise SettingError("Gaussian noise needs a column of numbers; choose noise_type='swap' or 'mask'.")
    return Corruption(kind, amount * (pixel_range or 1) if kind == "gaussian" else amount)


def _config(requested: AutoencoderParams, layout: InputLayout, noise: Corruption) -> AutoencoderConfig:
    narrow = min(math.ceil(len(layout.schema.features) / 2), 32)
    latent_dim = requested.latent_dim or (
        min(4 * layout.n_units, MAX_LATENT_DIM // 4) if requested.sparsity else narrow
    )
    default = () if requested.is_shallow else (384,) if layout.n_units > 256 else (128, 128)
    hidden = default if requested.hidden is None else requested.hidden
    return AutoencoderConfig(
        latent_dim, hidden, requested.sparsity > 0, noise.kind == "mask" and noise.amount > 0
    )


def _with_auto_params(
    params: TrainerParams, config: AutoencoderConfig, n_rows: int, n_weights: int
) -> TrainerParams:
    batch_size = params.batch_size or int(np.clip(n_rows // 20, 64, 256))
    wanted = max(_TARGET_EPOCHS, math.ceil(_MIN_STEPS / math.ceil(n_rows / batch_size)))
    epochs = params.epochs or int(np.clip(_BUDGET_PRODUCTS / (n_rows * (n_weights + 100_000)), 2, wanted))
    return params.with_defaults(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=float(np.clip(2 / math.sqrt(n_weights), 1e-3, 5e-3 if config.hidden else 2e-2)),
        weight_decay=0.01 if config.hidden else 0.0,
        patience=max(epochs // 4, 5),
    )


def _cell_reader(
    layout: InputLayout, scales: FeatureScales, rows: Encoded, device: torch.device
) -> Callable[[RowIndex], Tensor]:
    """A function from rows to their cells. A sparse table is densified and moved a batch at a time."""

    def read(at: np.ndarray | slice) -> np.ndarray:
        return layout.cells(scales, rows.take(at), fitting=True).astype(np.float32, order="C")

    if rows.is_sparse:
        return lambda at: torch.from_numpy(read(at.host)).to(device)
    cells = np.empty((rows.n_rows, len(rows.schema.features)), np.float32)
    for start, stop in row_ranges(rows.n_rows, rows.block_rows(cells.shape[1])):
        cells[start:stop] = read(slice(start, stop))
    on_device = torch.from_numpy(cells).to(device)
    return lambda at: on_device[at.device]


def outlier_threshold(scores: np.ndarray, contamination: float | None) -> float:
    """The anomaly score above which a row is an outlier."""
    if contamination is not None:
        return float(np.quantile(scores, 1 - contamination))
    # A score is a mean of squares, whose cube root is close to normal (Wilson and Hilferty, 1931).
    quartiles = np.quantile(scores, [0.25, 0.75])
    lower, upper = np.cbrt(quartiles)
    fence = (upper + 1.5 * (upper - lower)) ** 3
    return float(max(fence, quartiles[1] * (1 + 1e-9)))  # rounding must not flag rows that are all alike
