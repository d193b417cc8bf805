"""Fitting an autoencoder: its size, the corruption of its inputs, and its loss."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from sapwood.neural.autoencoder import (
    AutoencoderModel,
    AutoencoderNetwork,
    Container,
    Design,
    Usual,
    piece_rows,
)
from sapwood.neural.cells import Layout, Scales, Scaling, learn_scales
from sapwood.neural.layers import Random
from sapwood.neural.limits import MOST_CODE, MOST_UNITS
from sapwood.neural.supervised import Split
from sapwood.neural.training import History, Lesson, Plan, check_size, train
from sapwood.neural.weights import arrays_of
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.threads import row_ranges
from sapwood.table.encoded import Encoded

NoiseType = Literal["gaussian", "mask", "swap"]

_USUAL_MASKING = 0.15
_BUDGET_PRODUCTS = 7e11  # weights times rows: a minute or two of one core
_WANTED_EPOCHS, _FEWEST_STEPS = 40, 1500
_MOST_ROWS_DESCRIBED = 20_000
_LEAST_ERROR = 1e-4  # where rows come back all but exactly, what error is left means nothing


@dataclass(frozen=True)
class Wishes:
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


class Noise(NamedTuple):
    """Gaussian noise's standard deviation, in standardised units; else the share of cells touched."""

    kind: NoiseType
    amount: float


class Encoding(NamedTuple):
    model: AutoencoderModel
    history: History
    n_dead_units: int


def fit_autoencoder(
    rows: Encoded, wishes: Wishes, split: Split, container: Container, plan: Plan
) -> Encoding:
    layout = Layout(rows.schema)
    if layout.n_units > MOST_UNITS:
        raise DataError(
            f"The table has {layout.n_units:,} numbers and categories; the limit is {MOST_UNITS:,}."
        )
    scales, pixel_range = learn_scales(layout, rows, wishes.scaling, wishes.hidden == ())
    noise = _noise(wishes, layout, pixel_range)
    design = _design(wishes, layout, noise)
    n_weights = check_size(AutoencoderNetwork(layout, scales, design))
    plan = _filled_in(plan, design, len(split.trains), n_weights)
    random = np.random.default_rng(plan.seed)
    network, cells_of = AutoencoderNetwork(layout, scales, design, random), _cell_reader(layout, scales, rows)

    def losses(learner: AutoencoderNetwork, at: np.ndarray, draws: Random) -> Tensor:
        cells = cells_of(at)
        draws = draws or np.random.default_rng(at[0])  # held-out rows get the same noise each time
        codes: Tensor = learner.encode(learner.inputs(corrupted(cells, len(layout.numbers), noise, draws)))
        loss: Tensor = learner.errors(learner.decode(codes), cells).sum(1)
        return (loss + wishes.sparsity * codes.sum(1) if design.sparse else loss) / len(rows.schema.features)

    lesson = Lesson(losses, np.ones(rows.n_rows, np.int64), piece_rows(network), np.ones(rows.n_rows), *split)
    epochs = itertools.count(1)
    history = train(
        network, lesson, plan, random, lambda: progress.report("epochs", next(epochs), plan.epochs)
    )
    model = AutoencoderModel(rows.schema, scales, design, arrays_of(network), Usual(1.0, 1.0), container)
    sample = rows.take(np.sort(random.permutation(rows.n_rows)[:_MOST_ROWS_DESCRIBED]))
    usual = Usual(*model.measures(sample, plan.n_threads).mean(axis=0).clip(_LEAST_ERROR).tolist())
    n_dead_units = np.sum(~model.codes(sample, plan.n_threads).any(axis=0)) if design.sparse else 0
    return Encoding(replace(model, usual=usual), history, int(n_dead_units))


def corrupted(cells: np.ndarray, n_numbers: int, noise: Noise, random: np.random.Generator) -> np.ndarray:
    """A damaged copy of a batch's cells. Gaussian noise leaves categories alone."""
    if not noise.amount:
        return cells
    if noise.kind == "gaussian":
        noisy = cells.copy()
        noisy[:, :n_numbers] += noise.amount * random.standard_normal((len(cells), n_numbers), np.float32)
        return noisy
    # Rows differ in how much they lose, so that whole rows and nearly empty ones are both familiar.
    rates = noise.amount + min(noise.amount, 1 - noise.amount) * random.uniform(-1, 1, (len(cells), 1))
    touched = random.random(cells.shape, np.float32) < rates
    return np.where(touched, np.nan if noise.kind == "mask" else random.permuted(cells, axis=0), cells)


def _noise(wishes: Wishes, layout: Layout, pixel_range: float | None) -> Noise:
    if wishes.noise is None and wishes.noise_type is None:
        return Noise("mask", 0.0 if wishes.is_shallow or pixel_range else _USUAL_MASKING)
    kind = wishes.noise_type or ("swap" if len(layout.categories) else "gaussian")
    amount = _USUAL_MASKING if wishes.noise is None else wishes.noise
    if kind != "gaussian" and amount >= 1:
        raise SettingError(
            f"For noise_type={kind!r}, noise is a share of the cells, below 1, not {amount!r}."
        )
    if kind == "gaussian" and amount and not len(layout.numbers):
        raise SettingError("Gaussian noise needs a column of numbers; choose noise_type='swap' or 'mask'.")
    return Noise(kind, amount * (pixel_range or 1) if kind == "gaussian" else amount)


def _design(wishes: Wishes, layout: Layout, noise: Noise) -> Design:
    narrow = min(math.ceil(len(layout.schema.features) / 2), 32)
    latent_dim = wishes.latent_dim or (min(4 * layout.n_units, MOST_CODE // 4) if wishes.sparsity else narrow)
    usual = () if wishes.is_shallow else (384,) if layout.n_units > 256 else (128, 128)
    hidden = usual if wishes.hidden is None else wishes.hidden
    return Design(latent_dim, hidden, wishes.sparsity > 0, noise.kind == "mask" and noise.amount > 0)


def _filled_in(plan: Plan, design: Design, n_rows: int, n_weights: int) -> Plan:
    batch_size = plan.batch_size or int(np.clip(n_rows // 20, 64, 256))
    wanted = max(_WANTED_EPOCHS, math.ceil(_FEWEST_STEPS / math.ceil(n_rows / batch_size)))
    epochs = plan.epochs or int(np.clip(_BUDGET_PRODUCTS / (n_rows * (n_weights + 100_000)), 2, wanted))
    return plan.or_else(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=float(np.clip(2 / math.sqrt(n_weights), 1e-3, 5e-3 if design.hidden else 2e-2)),
        weight_decay=0.01 if design.hidden else 0.0,
        patience=max(epochs // 4, 5),
    )


def _cell_reader(layout: Layout, scales: Scales, rows: Encoded) -> Callable[[np.ndarray], np.ndarray]:
    """Cells by position. A sparse table stays sparse, and is spelled out a batch at a time."""

    def read(at: np.ndarray | slice) -> np.ndarray:
        return layout.cells(scales, rows.take(at), fitting=True).astype(np.float32, order="C")

    if rows.is_sparse:
        return read
    cells = np.empty((rows.n_rows, len(rows.schema.features)), np.float32)
    for start, stop in row_ranges(rows.n_rows, rows.block_rows(cells.shape[1])):
        cells[start:stop] = read(slice(start, stop))
    return cells.__getitem__
