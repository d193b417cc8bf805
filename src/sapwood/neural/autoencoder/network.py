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
from sapwood.model.facts import TrainingFacts
from sapwood.neural.autoencoder.preprocessing import FeatureScales, InputLayout
from sapwood.neural.devices import moved, usable_threads
from sapwood.neural.execution import map_rows
from sapwood.neural.layers import Linear, Random
from sapwood.neural.limits import MAX_BLOCKS, MAX_UNITS
from sapwood.neural.weights import HoldsNetworks, with_weights
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema
from sapwood.table.target import Target

TableKind = Literal["numpy", "pandas", "polars"]

_IMPUTATION_ROUNDS = 8
_CHUNK_UNITS = 2**17
_MIN_FREQUENCY = 1e-6
# Ordinary rows' reconstruction errors have a long tail, which at full weight would hide distant outliers.
_ERROR_WEIGHT = 0.2


@dataclass(frozen=True)
class AutoencoderConfig:
    """`hidden` lists the encoder's layers, which the decoder mirrors.

    With `missing_indicators`, the input marks the missing values, and the network has learned to impute them.
    """

    latent_dim: int
    hidden: tuple[int, ...]
    sparse: bool
    missing_indicators: bool


class AutoencoderNetwork(nn.Module):
    """Takes `cells` as `InputLayout.cells` makes them: rows x features, with NaN for a missing value."""

    frequencies: Tensor
    level_starts: Tensor
    level_features: Tensor

    def __init__(
        self, layout: InputLayout, scales: FeatureScales, config: AutoencoderConfig, random: Random = None
    ) -> None:
        super().__init__()
        self.layout, self.scales, self.config = layout, scales, config
        constants = {
            "frequencies": scales.frequencies,
            "level_starts": layout.starts - len(layout.numbers),
            "level_features": np.repeat(np.arange(len(layout.sizes)), layout.sizes),
        }
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)
        n_inputs = layout.n_units + config.missing_indicators * len(layout.schema.features)
        gain = 1.0 if config.hidden or config.sparse else 0.1
        inward, outward = (
            (n_inputs, *config.hidden, config.latent_dim),
            (config.latent_dim, *config.hidden[::-1]),
        )
        self.encoder, self.decoder = (
            nn.ModuleList(Linear(*pair, random, gain) for pair in itertools.pairwise(sizes))
            for sizes in (inward, (*outward, layout.n_units))
        )

    def inputs(self, cells: Tensor) -> Tensor:
        """Numbers, then one-hot categories. All are centred, so that a missing value is zeros."""
        count, missing = len(self.layout.numbers), cells.isnan()
        filled, known = cells.masked_fill(missing, 0), (~missing[:, count:]).to(cells)
        one_hot = -self.frequencies.to(cells) * known[:, self.level_features]
        one_hot.scatter_add_(1, self.level_starts + filled[:, count:].long(), known)
        indicators = [missing.to(cells)] if self.config.missing_indicators else []
        return torch.cat([filled[:, :count], one_hot, *indicators], dim=1)

    def encode(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.encoder):
            x = layer(functional.silu(x) if index else x)
        return x.relu() if self.config.sparse else x

    def decode(self, x: Tensor) -> Tensor:
        """Rows x units: standardised numbers, and a logit for each level."""
        for index, layer in enumerate(self.decoder.children()):
            assert isinstance(layer, Linear)
            # Without unit columns, embeddings could shrink and weights grow to escape the L1 penalty.
            weight = functional.normalize(layer.weight, dim=0) if self.config.sparse else layer.weight
            x = functional.linear(functional.silu(x) if index else x, weight, layer.bias)
        return x

    def errors(self, outputs: Tensor, cells: Tensor) -> Tensor:
        """For each cell, a number's squared error or a category's log-loss; 0 where it is missing."""
        count, missing = len(self.layout.numbers), cells.isnan()
        targets, (numbers, *logits) = cells.masked_fill(missing, 0), self._by_feature(outputs)
        errors = functional.mse_loss(numbers, targets[:, :count], reduction="none")
        if logits:
            pairs = zip(logits, targets[:, count:].long().unbind(1), strict=True)
            errors = torch.column_stack(
                [errors, *(functional.cross_entropy(*pair, reduction="none") for pair in pairs)]
            )
        return errors * ~missing

    def distances(self, outputs: Tensor) -> Tensor:
        """How far each decoded cell is from the mean row: a squared distance, or a KL divergence."""
        numbers, *logits = self._by_feature(outputs)
        frequencies = self.frequencies.clamp_min(_MIN_FREQUENCY).split_with_sizes(self.layout.sizes.tolist())
        divergences = (
            functional.kl_div(prior.log(), own.softmax(1), reduction="none").sum(1).relu()
            for own, prior in zip(logits, frequencies, strict=True)
        )
        return torch.column_stack([numbers.square(), *divergences])

    def most_likely(self, outputs: Tensor) -> Tensor:
        """Outputs as cells. The last level, which pools the rare categories, is never chosen."""
        numbers, *logits = self._by_feature(outputs)
        return torch.column_stack([numbers, *(own[:, :-1].argmax(1).to(numbers) for own in logits)])

    def embed(self, cells: Tensor) -> Tensor:
        """Embeddings for prediction. Without missing indicators, missing values are imputed iteratively."""
        missing, imputed = cells.isnan(), cells
        if not self.config.missing_indicators and missing.any():
            count = len(self.layout.numbers)
            low, high = (
                cells.new_tensor(((end - self.scales.mean) / self.scales.std)[self.layout.numbers])
                for end in (self.scales.minimum, self.scales.maximum)
            )
            for _ in range(_IMPUTATION_ROUNDS):
                guesses = self.most_likely(self.decode(self.encode(self.inputs(imputed))))
                guesses[:, :count] = guesses[:, :count].clip(low, high)
                imputed = torch.where(missing, guesses, cells)
        return self.encode(self.inputs(imputed))

    def _by_feature(self, outputs: Tensor) -> tuple[Tensor, ...]:
        """All the numbers, then each category's logits."""
        return outputs.split_with_sizes([len(self.layout.numbers), *self.layout.sizes.tolist()], dim=1)


@dataclass(frozen=True, eq=False)
class AnomalyScale:
    """The training rows' mean reconstruction error, and their mean distance from the mean row."""

    error: float
    distance: float


@dataclass(frozen=True, eq=False)
class AutoencoderModel(HoldsNetworks):
    """`table_kind` is the kind of table that it was fitted on."""

    schema: Schema
    scales: FeatureScales
    config: AutoencoderConfig
    weights: dict[str, Any]
    anomaly_scale: AnomalyScale
    table_kind: TableKind
    facts: TrainingFacts = field(default_factory=TrainingFacts)

    @property
    def targets(self) -> tuple[Target, ...]:
        return ()

    @property
    def target(self) -> Target:
        """A target without a name, so that the commands take every column as an input."""
        return Target()

    @functools.cached_property
    def network(self) -> AutoencoderNetwork:
        empty = AutoencoderNetwork(InputLayout(self.schema), self.scales, self.config)
        return moved(with_weights(empty, self.weights), self.device)

    def embeddings(self, rows: Encoded, n_threads: int) -> np.ndarray:
        return self._each(self.network.embed, rows, n_threads)

    def decoded(self, embeddings: np.ndarray, n_threads: int) -> np.ndarray:
        """Rows x features, as the schema's values."""
        return self._in_chunks(
            lambda at: self._values(self._tensor(embeddings[at])), len(embeddings), n_threads
        )

    def reconstructed(self, rows: Encoded, n_threads: int) -> np.ndarray:
        network = self.network
        return self._each(lambda cells: self._values(network.embed(cells)), rows, n_threads)

    def anomaly_parts(self, rows: Encoded, n_threads: int) -> np.ndarray:
        """Rows x (error, distance), each a mean over the row's cells that are not missing."""
        return self._each(lambda cells: self._cell_parts(cells).sum(1), rows, n_threads)

    def anomaly_scores(self, rows: Encoded, by_column: bool, n_threads: int) -> np.ndarray:
        weights = np.array([_ERROR_WEIGHT / self.anomaly_scale.error, 1 / self.anomaly_scale.distance])
        if not by_column:
            return np.asarray(self.anomaly_parts(rows, n_threads) @ weights)
        layout, shares = self.network.layout, np.zeros((rows.n_rows, len(self.schema.columns)))
        shares[:, self.schema.feature_columns[np.append(layout.numbers, layout.categories)]] = self._each(
            lambda cells: self._cell_parts(cells) @ self._tensor(weights), rows, n_threads
        )
        return shares

    def _cell_parts(self, cells: Tensor) -> Tensor:
        """Rows x cells x (error, distance), each divided by the number of the row's cells.

        The embedding's scale is arbitrary, so its distance from the mean is measured after decoding.
        """
        network, present = self.network, ~cells.isnan()
        outputs = network.decode(network.embed(cells))
        both = torch.stack([network.errors(outputs, cells), network.distances(outputs) * present], dim=2)
        return both / present.sum(1).clamp_min(1)[:, None, None]

    def _values(self, embeddings: Tensor) -> Tensor:
        layout, scales = self.network.layout, self.scales
        values = np.empty((len(embeddings), len(self.schema.features)))
        values[:, np.append(layout.numbers, layout.categories)] = (
            self.network.most_likely(self.network.decode(embeddings)).cpu().numpy()
        )
        values = scales.mean + scales.std * values
        # A linear network projects as PCA does. Any other is clipped to the training range.
        bounded = ~self.schema.is_category & (bool(self.config.hidden) | (scales.minimum == scales.maximum))
        return torch.from_numpy(np.where(bounded, values.clip(scales.minimum, scales.maximum), values))

    def _each(self, function: Callable[[Tensor], Tensor], rows: Encoded, n_threads: int) -> np.ndarray:
        layout = self.network.layout
        return self._in_chunks(
            lambda at: function(self._tensor(layout.cells(self.scales, rows.take(at)))),
            rows.n_rows,
            n_threads,
        )

    def _in_chunks(self, function: Callable[[np.ndarray], Tensor], n_rows: int, n_threads: int) -> np.ndarray:
        return map_rows(
            function,
            np.ones(n_rows, np.int64),
            chunk_rows(self.network),
            usable_threads(self.device, n_threads),
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.network.frequencies)

    def check(self) -> None:
        check_schema(self.schema)
        plain = [(feature.column, feature.operation) for feature in self.schema.features]
        require(
            plain and plain == [(index, "value") for index in self.schema.used],
            "its features are not its columns",
        )
        require(self.schema.category_counts[self.schema.is_category].all(), "a column has no categories")
        self.scales.check(InputLayout(self.schema))
        sizes, anomaly_scale = (self.config.latent_dim, *self.config.hidden), self.anomaly_scale
        possible = len(sizes) <= MAX_BLOCKS + 1 and all(0 < size <= MAX_UNITS for size in sizes)
        require(possible, "its network has an impossible shape")
        require(
            0 < anomaly_scale.error < math.inf and 0 < anomaly_scale.distance < math.inf,
            "its mean error is not finite",
        )
        require(self.network, "it has no network")


def chunk_rows(network: AutoencoderNetwork) -> int:
    """The rows that a thread takes at once."""
    config = network.config
    return max(_CHUNK_UNITS // max(network.layout.n_units, config.latent_dim, *config.hidden), 32)
