"""The table transformer: a token for each column and a [CLS] token (FT-Transformer; Gorishniy, 2021)."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sapwood.data.dataset import Dataset
from sapwood.model.checks import check_schema, require
from sapwood.model.scorer import RowScorer
from sapwood.neural.devices import RowIndex, is_accelerator, moved, uniform, usable_threads
from sapwood.neural.execution import map_rows
from sapwood.neural.layers import (
    Linear,
    Random,
    TransformerBlock,
    TransformerConfig,
    chunk_tokens,
    dropout,
    normal_parameter,
)
from sapwood.neural.limits import MAX_TOKENS
from sapwood.neural.supervised import (
    HoldoutSplit,
    NetworkFit,
    NetworkScorer,
    TrainingLabels,
    allocate_budget,
    fit_members,
    held_out_predictions,
    output_count,
)
from sapwood.neural.table.knots import Knots, check_knots, choose_knots, knot_positions
from sapwood.neural.training import EpochHistory, TrainerParams, TrainingTask, check_size, train
from sapwood.neural.weights import arrays_of, check_config, with_weights
from sapwood.runtime.errors import DataError
from sapwood.table.encoded import Encoded
from sapwood.table.row import encode_row
from sapwood.table.schema import Schema

_MAX_CHUNK_TOKENS = 4096
_BUDGET_TOKENS = 25e6  # about two minutes of one core at the default size
_TARGET_STEPS = 2_800


class FeatureTokenizer(nn.Module):
    """An embedding for each category, and a piecewise-linear embedding for each number (Gorishniy, 2022).

    A number's token is interpolated between two knots' vectors. Each of those is the running sum of `steps`,
    which learn trends, plus its own entry in `bumps`. A missing value adds a vector to the median's token.
    """

    is_category: Tensor
    medians: Tensor
    median_knots: Tensor
    starts: Tensor
    step_size: Tensor

    def __init__(self, knots: tuple[Knots, ...], is_category: np.ndarray, width: int, random: Random) -> None:
        super().__init__()
        counts = np.array([len(feature_knots.values) for feature_knots in knots], np.int64)
        medians = np.array([feature_knots.median_position for feature_knots in knots], np.float32)
        self.n_steps = int(counts[~is_category].max(initial=1)) + 1
        # The embedding table holds the numbers' knots, one row of zeros for unknown levels, then the levels.
        self.unknown = int((~is_category).sum()) * self.n_steps
        levels = counts * is_category
        constants = {
            "is_category": is_category,
            "medians": medians,
            "median_knots": medians[~is_category, None, None].astype(np.int64),
            "starts": np.where(
                is_category,
                self.unknown + 1 + np.cumsum(levels) - levels,
                (np.cumsum(~is_category) - 1) * self.n_steps,
            ),
            "step_size": counts[~is_category, None, None] ** -0.5,
        }
        for name, array in constants.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)
        self.steps = normal_parameter(random, 0.1, int((~is_category).sum()), self.n_steps, width)
        self.bumps = normal_parameter(random, 0, *self.steps.shape)
        self.levels = normal_parameter(random, 0.03, int(levels.sum()), width)
        self.missing = normal_parameter(random, 0, len(knots), width)
        self.names = normal_parameter(random, 0.3, len(knots), width)

    def forward(self, positions: Tensor) -> Tensor:
        """Rows x features x width."""
        missing = positions < 0
        positions = torch.where(missing, self.medians, positions)
        fraction = positions.frac()
        lower = (self.starts + positions.long()).masked_fill(missing & self.is_category, self.unknown)
        curves = (self.steps * self.step_size.to(self.steps)).cumsum(1)
        curves = curves - curves.take_along_dim(self.median_knots, 1) + self.bumps
        table = torch.cat([curves.flatten(0, 1), curves.new_zeros(1, curves.shape[2]), self.levels])
        entries = torch.stack([lower, lower + (fraction > 0)], -1).view(-1, 2)
        weights = torch.stack([1 - fraction, fraction], -1).view(-1, 2).to(table)
        if is_accelerator(table.device):  # embedding_bag is quicker on a CPU, but not every device has it
            tokens = (nn.functional.embedding(entries, table) * weights[..., None]).sum(1)
        else:
            tokens = nn.functional.embedding_bag(entries, table, per_sample_weights=weights, mode="sum")
        tokens = tokens.view(*positions.shape, table.shape[1])
        return torch.addcmul(tokens + self.names, missing[..., None].to(table), self.missing)


class TableNetwork(nn.Module):
    def __init__(
        self,
        knots: tuple[Knots, ...],
        schema: Schema,
        config: TransformerConfig,
        n_outputs: int,
        random: Random = None,
        rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.rate = rate
        self.tokens = FeatureTokenizer(knots, schema.is_category, config.width, random)
        self.summary = normal_parameter(random, 0.3, config.width)
        # A norm before the first attention would erase how large each number's token is.
        self.blocks = nn.ModuleList(
            TransformerBlock(config, random, rate, first_norm=index > 0) for index in range(config.n_blocks)
        )
        self.norm = nn.LayerNorm(config.width)
        self.head = Linear(config.width, n_outputs, random, gain=0.1)

    def forward(self, positions: Tensor, random: Random = None) -> Tensor:
        if random is not None:  # feature dropout, at a higher rate in wider tables, which are more redundant
            rate = min(self.rate * min(positions.shape[1] / 30, 2), 0.5)
            positions = positions.masked_fill(uniform(random, positions) < rate, -1)
        x = dropout(self.tokens(positions), self.rate, random)
        x = torch.cat([self.summary + x.sum(1, keepdim=True) / max(x.shape[1], 1) ** 0.5, x], dim=1)
        for block in self.blocks:  # of the last block's outputs, only the [CLS] token's is needed
            x = block(x, random=random, n_queries=1 if block is self.blocks[-1] else None)
        return self.head.forward(self.norm(x[:, 0]))


@dataclass(frozen=True, eq=False)
class TableMember:
    knots: tuple[Knots, ...]
    weights: dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class TableScorer(NetworkScorer):
    config: TransformerConfig
    members: tuple[TableMember, ...]

    @functools.cached_property
    def networks(self) -> list[TableNetwork]:
        sizes = self.schema, self.config, self.n_outputs
        return [
            moved(with_weights(TableNetwork(own.knots, *sizes), own.weights), self.device)
            for own in self.members
        ]

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        outputs = self.outputs_of(rows.with_schema(self.schema), range(len(self.members)), n_threads)
        return self.scaled(outputs)

    def row_scorer(self, schema: Schema) -> RowScorer:
        def score(row: Mapping[str, Any]) -> np.ndarray:
            block, members = encode_row(schema, row)[:, None], range(len(self.members))
            outputs = map_rows(lambda _: self._mean(block, members), np.ones(1, int), 1, 1)
            return np.asarray(self.shift + self.scale * outputs[0])

        return score

    def outputs_of(self, rows: Encoded, members: range, n_threads: int) -> np.ndarray:
        if not rows.n_rows:
            return np.empty((0, self.n_outputs))
        sizes = np.full(rows.n_rows, len(self.schema.features) + 1)
        return map_rows(
            lambda at: self._mean(rows.take(at).block(), members),
            sizes,
            _chunk_tokens(self.config),
            usable_threads(self.device, n_threads),
        )

    def _mean(self, block: np.ndarray, members: range) -> Tensor:
        outputs = []
        for at in members:
            positions = knot_positions(self.members[at].knots, self.schema, block)
            outputs.append(self.networks[at](torch.from_numpy(positions).to(self.device)))
        return torch.stack(outputs).mean(0)

    def check(self) -> None:
        check_schema(self.schema)
        super().check()
        check_config(self.config)
        for member in self.members:
            check_knots(member.knots, self.schema)
        require(self.networks, "it has no networks")


def _chunk_tokens(config: TransformerConfig) -> int:
    return min(chunk_tokens(config), _MAX_CHUNK_TOKENS)


def fit_table(
    dataset: Dataset,
    validation: Encoded | None,
    labels: TrainingLabels,
    config: TransformerConfig,
    rate: float,
    n_members: int | None,
    params: TrainerParams,
) -> NetworkFit:
    schema, n_outputs = dataset.schema, output_count(labels.target)
    if (n_tokens := len(schema.features) + 1) > MAX_TOKENS:
        raise DataError(
            f"The table has {n_tokens - 1:,} columns and date parts; the limit for a transformer is "
            f"{MAX_TOKENS - 1:,}. A tree model suits so wide a table."
        )
    parts = [dataset.features] if validation is None else [dataset.features, validation]
    y = (
        dataset.y
        if labels.target.classes is not None
        else (dataset.y - labels.scaling[0]) / (labels.scaling[1] or 1)
    )
    dataset = dataset.with_labels(y=y, weight=labels.weight[: dataset.n_rows])
    loss = labels.loss_function(params.device)
    batch_size = int(np.clip(dataset.n_rows // 50, 32, 128))
    params = params.with_defaults(batch_size=batch_size, learning_rate=6e-3, weight_decay=0.1)
    work = dataset.n_rows * n_tokens * (1 + n_tokens / 200)
    params, n_members = allocate_budget(
        params, n_members, dataset.n_rows, _BUDGET_TOKENS / work, _TARGET_STEPS
    )

    def fit(
        split: HoldoutSplit, random: np.random.Generator, after: Callable[[], None]
    ) -> tuple[TableMember, EpochHistory]:
        knots = choose_knots(dataset.take(split.train_rows), random) if schema.features else ()
        positions = np.concatenate(
            [
                knot_positions(knots, schema, part.block(start, min(start + 8192, part.n_rows)))
                for part in parts
                for start in range(0, part.n_rows, 8192)
            ]
        )
        check_size(TableNetwork(knots, schema, config, n_outputs))
        network = TableNetwork(knots, schema, config, n_outputs, random, rate)
        inputs = torch.from_numpy(positions).to(params.device)

        def losses(learner: TableNetwork, rows: RowIndex, draws: Random) -> Tensor:
            return loss(learner(inputs[rows.device], draws), rows.device)

        task = TrainingTask(
            losses, np.full(len(inputs), n_tokens), _chunk_tokens(config), labels.weight, *split
        )
        history = train(network, task, params, random, after)
        return TableMember(knots, arrays_of(network)), history

    members, history, splits = fit_members(fit, labels.splits(n_members), params)
    scorer = TableScorer(schema=schema, config=config, members=members, **labels.scorer_fields()).on(
        params.device
    )
    first = 0 if validation is None else dataset.n_rows

    def outputs(member: int, rows: np.ndarray) -> np.ndarray:
        return scorer.outputs_of(parts[-1].take(rows - first), range(member, member + 1), params.n_threads)

    return NetworkFit.of(scorer, history, held_out_predictions(labels, splits, outputs))
