"""The autoencoder's network, and the record of it that a model file keeps."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sapwood.model.checks import check_schema, require
from sapwood.neural.cells import Layout, Scales
from sapwood.neural.layers import Linear, Random
from sapwood.neural.limits import MOST_BLOCKS, MOST_UNITS
from sapwood.neural.machine import by_rows
from sapwood.neural.weights import HoldsNetworks, filled
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema
from sapwood.table.target import Target

Container = Literal["numpy", "pandas", "polars"]

_ROUNDS_OF_FILLING = 8
_PIECE_UNITS = 2**17
_RAREST = 1e-6
# Ordinary rows' errors have a long tail, which at full weight hides the rows that lie far out.
_ERROR_WEIGHT = 0.2


@dataclass(frozen=True)
class Design:
    """`hidden` lists the encoder's layers, which the decoder mirrors. A network that `sees_gaps` is told
    which cells are missing, and has learned to fill them in."""

    latent_dim: int
    hidden: tuple[int, ...]
    sparse: bool
    sees_gaps: bool


class AutoencoderNetwork(nn.Module):
    def __init__(self, layout: Layout, scales: Scales, design: Design, random: Random = None) -> None:
        super().__init__()
        self.layout, self.scales, self.design = layout, scales, design
        n_inputs = layout.n_units + design.sees_gaps * len(layout.schema.features)
        gain = 1.0 if design.hidden or design.sparse else 0.1
        inward, outward = (
            (n_inputs, *design.hidden, design.latent_dim),
            (design.latent_dim, *design.hidden[::-1]),
        )
        self.encoder, self.decoder = (
            nn.ModuleList(Linear(*pair, random, gain) for pair in itertools.pairwise(sizes))
            for sizes in (inward, (*outward, layout.n_units))
        )

    def inputs(self, cells: np.ndarray) -> Tensor:
        units = self.layout.units(self.scales, cells)
        joined = np.hstack([units, np.isnan(cells)]) if self.design.sees_gaps else units
        return torch.from_numpy(joined).to(next(self.parameters()))

    def encode(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.encoder):
            x = layer(functional.silu(x) if index else x)
        return x.relu() if self.design.sparse else x

    def decode(self, x: Tensor) -> Tensor:
        """Rows x units: standardised numbers, and a score for each choice."""
        for index, layer in enumerate(self.decoder.children()):
            assert isinstance(layer, Linear)
            # Were the columns free to grow, a shrinking code would escape the L1 penalty.
            weight = functional.normalize(layer.weight, dim=0) if self.design.sparse else layer.weight
            x = functional.linear(functional.silu(x) if index else x, weight, layer.bias)
        return x

    def errors(self, outputs: Tensor, cells: np.ndarray) -> Tensor:
        """For each cell, a number's squared error or a choice's log-loss; 0 where it is missing."""
        count, missing = len(self.layout.numbers), np.isnan(cells)
        has_gaps = missing.any()
        wanted = torch.from_numpy(np.where(missing, 0, cells) if has_gaps else cells).to(outputs)
        numbers, *scores = outputs.split_with_sizes([count, *self.layout.sizes.tolist()], dim=1)
        errors = functional.mse_loss(numbers, wanted[:, :count], reduction="none")
        if scores:
            choices = wanted[:, count:].long().unbind(1)
            losses = (
                functional.cross_entropy(*pair, reduction="none")
                for pair in zip(scores, choices, strict=True)
            )
            errors = torch.column_stack([errors, *losses])
        return errors * torch.from_numpy(~missing).to(outputs) if has_gaps else errors

    def departures(self, outputs: Tensor) -> Tensor:
        """How far each cell of a decoded row is from the mean row: a squared distance, or a divergence."""
        numbers, *scores = outputs.split_with_sizes(
            [len(self.layout.numbers), *self.layout.sizes.tolist()], dim=1
        )
        shares = (
            torch.tensor(self.scales.shares).clamp_min(_RAREST).split_with_sizes(self.layout.sizes.tolist())
        )
        divergences = (
            functional.kl_div(usual.log(), own.softmax(1), reduction="none").sum(1).relu()
            for own, usual in zip(scores, shares, strict=True)
        )
        return torch.column_stack([numbers.square(), *divergences])

    def likeliest(self, outputs: Tensor) -> np.ndarray:
        """Outputs as cells. The choice that stands for all rare categories is never made."""
        units, layout = outputs.detach().numpy(), self.layout
        spans = zip(layout.starts, layout.sizes, strict=True)
        choices = [units[:, start : start + size - 1].argmax(axis=1) for start, size in spans]
        return np.column_stack([units[:, : len(layout.numbers)], *choices])

    def completed(self, cells: np.ndarray) -> Tensor:
        """The inputs for these cells. A network that cannot see gaps fills them by guessing, in rounds."""
        gaps, guessed = np.isnan(cells), cells
        if gaps.any() and not self.design.sees_gaps:
            count = len(self.layout.numbers)
            low, high = (
                ((end - self.scales.centre) / self.scales.spread)[self.layout.numbers]
                for end in (self.scales.lowest, self.scales.highest)
            )
            for _ in range(_ROUNDS_OF_FILLING):
                guesses = self.likeliest(self.decode(self.encode(self.inputs(guessed))))
                guesses[:, :count] = guesses[:, :count].clip(low, high)
                guessed = np.where(gaps, guesses, cells)
        return self.inputs(guessed)


@dataclass(frozen=True, eq=False)
class Usual:
    """The training rows' mean error, and their codes' mean distance from the middle."""

    error: float
    distance: float


@dataclass(frozen=True, eq=False)
class AutoencoderModel(HoldsNetworks):
    """`container` is the kind of table that it was fitted on. `notes` is the command line's."""

    schema: Schema
    scales: Scales
    design: Design
    weights: dict[str, Any]
    usual: Usual
    container: Container
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def target(self) -> Target:
        """A nameless one, so that the commands set no column of a file apart."""
        return Target()

    @functools.cached_property
    def network(self) -> AutoencoderNetwork:
        return filled(AutoencoderNetwork(Layout(self.schema), self.scales, self.design), self.weights)

    def codes(self, rows: Encoded, n_threads: int) -> np.ndarray:
        network = self.network
        return self._each(lambda cells: network.encode(network.completed(cells)), rows, n_threads)

    def decoded(self, codes: np.ndarray, n_threads: int) -> np.ndarray:
        """Rows x features, as the schema's values."""
        return self._in_pieces(lambda at: self._values(torch.from_numpy(codes[at])), len(codes), n_threads)

    def reconstructed(self, rows: Encoded, n_threads: int) -> np.ndarray:
        network = self.network
        return self._each(
            lambda cells: self._values(network.encode(network.completed(cells))), rows, n_threads
        )

    def measures(self, rows: Encoded, n_threads: int) -> np.ndarray:
        """Rows x (error, distance), each a mean over the cells that the row has."""
        return self._each(lambda cells: self._measures(cells).sum(1), rows, n_threads)

    def anomaly_scores(self, rows: Encoded, by_column: bool, n_threads: int) -> np.ndarray:
        weights = np.array([_ERROR_WEIGHT / self.usual.error, 1 / self.usual.distance])
        if not by_column:
            return np.asarray(self.measures(rows, n_threads) @ weights)
        layout, shares = self.network.layout, np.zeros((rows.n_rows, len(self.schema.columns)))
        shares[:, self.schema.feature_columns[np.append(layout.numbers, layout.categories)]] = self._each(
            lambda cells: self._measures(cells) @ torch.from_numpy(weights), rows, n_threads
        )
        return shares

    def _measures(self, cells: np.ndarray) -> Tensor:
        """Rows x cells x (error, distance), each over the number of the row's cells.

        A network may stretch its code as it likes, so a code's distance is measured through the decoder.
        """
        network, present = self.network, torch.from_numpy(~np.isnan(cells))
        outputs = network.decode(network.encode(network.completed(cells)))
        both = torch.stack([network.errors(outputs, cells), network.departures(outputs) * present], dim=2)
        return both / present.sum(1).clamp_min(1)[:, None, None]

    def _values(self, codes: Tensor) -> Tensor:
        layout, scales = self.network.layout, self.scales
        values = np.empty((len(codes), len(self.schema.features)))
        values[:, np.append(layout.numbers, layout.categories)] = self.network.likeliest(
            self.network.decode(codes)
        )
        values = scales.centre + scales.spread * values
        # A linear network is left to project as PCA does; any other stays within the range that it saw.
        bounded = ~self.schema.is_category & (bool(self.design.hidden) | (scales.lowest == scales.highest))
        return torch.from_numpy(np.where(bounded, values.clip(scales.lowest, scales.highest), values))

    def _each(self, function: Callable[[np.ndarray], Tensor], rows: Encoded, n_threads: int) -> np.ndarray:
        layout = self.network.layout
        return self._in_pieces(
            lambda at: function(layout.cells(self.scales, rows.take(at))), rows.n_rows, n_threads
        )

    def _in_pieces(self, function: Callable[[np.ndarray], Tensor], n_rows: int, n_threads: int) -> np.ndarray:
        return by_rows(function, np.ones(n_rows, np.int64), piece_rows(self.network), n_threads)

    def check(self) -> None:
        check_schema(self.schema)
        plain = [(feature.column, feature.operation) for feature in self.schema.features]
        require(
            plain and plain == [(index, "value") for index in self.schema.used],
            "its features are not its columns",
        )
        require(self.schema.category_counts[self.schema.is_category].all(), "a column has no categories")
        self.scales.check(Layout(self.schema))
        sizes, usual = (self.design.latent_dim, *self.design.hidden), self.usual
        possible = len(sizes) <= MOST_BLOCKS + 1 and all(0 < size <= MOST_UNITS for size in sizes)
        require(possible, "its network has an impossible shape")
        require(0 < usual.error < math.inf and 0 < usual.distance < math.inf, "its usual error is not finite")
        require(self.network, "it has no network")


def piece_rows(network: AutoencoderNetwork) -> int:
    """The rows in one task."""
    design = network.design
    return max(_PIECE_UNITS // max(network.layout.n_units, design.latent_dim, *design.hidden), 32)
