"""The table transformer: a token for each column, read by one summary token."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sapwood.learn.dataset import Dataset
from sapwood.model.checks import check_schema, require
from sapwood.neural.knots import Scale, check_scales, choose_scales, places_of
from sapwood.neural.layers import Block, Linear, Random, Shape, drawn, dropout
from sapwood.neural.limits import MOST_TOKENS
from sapwood.neural.machine import by_rows
from sapwood.neural.supervised import (
    Fitted,
    NetworkModel,
    Split,
    Study,
    fit_members,
    held_out_predictions,
    output_count,
    share_budget,
)
from sapwood.neural.training import History, Lesson, Plan, check_size, train
from sapwood.neural.weights import arrays_of, check_shape, filled
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.row import encode_row
from sapwood.table.schema import Schema

_PIECE_TOKENS = 4096
_BUDGET_TOKENS = 25e6  # about two minutes of one core at the default size
_WANTED_STEPS = 2_800


class ColumnTokens(nn.Module):
    """Each feature's token. A category's is its own vector, and a number's lies on the line between two
    knots' vectors. Those are running sums of `steps`, which learn trends, plus `bumps`, which learn what is
    peculiar to one value. A missing cell adds a vector to the usual value's."""

    def __init__(
        self, scales: tuple[Scale, ...], is_category: np.ndarray, width: int, random: Random
    ) -> None:
        super().__init__()
        counts = np.array([len(scale.knots) for scale in scales], np.int64)
        self.is_category, self.usual = is_category, np.array([scale.usual for scale in scales], np.float32)
        self.n_steps = int(counts[~is_category].max(initial=1)) + 1
        # Categories' entries follow the numbers', after one of zeros for those that have none.
        self.unknown = int((~is_category).sum()) * self.n_steps
        levels = counts * is_category
        self.starts = np.where(
            is_category,
            self.unknown + 1 + np.cumsum(levels) - levels,
            (np.cumsum(~is_category) - 1) * self.n_steps,
        )
        self.step_size = counts[~is_category, None, None] ** -0.5
        self.steps = drawn(random, 0.1, int((~is_category).sum()), self.n_steps, width)
        self.bumps = drawn(random, 0, *self.steps.shape)
        self.levels = drawn(random, 0.03, int(levels.sum()), width)
        self.missing = drawn(random, 0, len(scales), width)
        self.names = drawn(random, 0.3, len(scales), width)

    def forward(self, places: np.ndarray) -> Tensor:
        """Rows x features x width."""
        absent = places < 0
        whole, fraction = np.divmod(np.where(absent, self.usual, places), 1)
        entries = np.where(absent & self.is_category, self.unknown, self.starts + whole.astype(np.int64))
        curves = (self.steps * torch.from_numpy(self.step_size).to(self.steps)).cumsum(1)
        usual = torch.from_numpy(self.usual[~self.is_category]).to(curves.device, torch.int64)
        curves = curves - curves.take_along_dim(usual[:, None, None], 1) + self.bumps
        table = torch.cat([curves.flatten(0, 1), curves.new_zeros(1, curves.shape[2]), self.levels])
        tokens = nn.functional.embedding_bag(
            torch.from_numpy(np.stack([entries, entries + (fraction > 0)], -1).reshape(-1, 2)).to(
                table.device
            ),
            table,
            per_sample_weights=torch.from_numpy(np.stack([1 - fraction, fraction], -1).reshape(-1, 2)).to(
                table
            ),
            mode="sum",
        ).view(*places.shape, table.shape[1])
        return torch.addcmul(tokens + self.names, torch.from_numpy(absent[..., None]).to(table), self.missing)


class TableNetwork(nn.Module):
    def __init__(
        self,
        scales: tuple[Scale, ...],
        schema: Schema,
        shape: Shape,
        n_outputs: int,
        random: Random = None,
        rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.rate = rate
        self.tokens = ColumnTokens(scales, schema.is_category, shape.width, random)
        self.summary = drawn(random, 0.3, shape.width)
        # A norm before the first attention would erase how large each number's token is.
        self.blocks = nn.ModuleList(
            Block(shape, random, rate, first_norm=index > 0) for index in range(shape.n_blocks)
        )
        self.norm = nn.LayerNorm(shape.width)
        self.head = Linear(shape.width, n_outputs, random, gain=0.1)

    def forward(self, places: np.ndarray, random: Random = None) -> Tensor:
        if random is not None:  # the more columns there are, the more of them the others can stand in for
            hidden = random.random(places.shape, np.float32) < min(
                self.rate * min(places.shape[1] / 30, 2), 0.5
            )
            places = np.where(hidden, np.float32(-1), places)
        x = dropout(self.tokens(places), self.rate, random)
        x = torch.cat([self.summary + x.sum(1, keepdim=True) / max(x.shape[1], 1) ** 0.5, x], dim=1)
        for block in self.blocks:  # of the last block's outputs, only the summary's is needed
            x = block(x, random=random, n_asking=1 if block is self.blocks[-1] else None)
        return self.head.forward(self.norm(x[:, 0]))


@dataclass(frozen=True, eq=False)
class TableMember:
    scales: tuple[Scale, ...]
    weights: dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class TableModel(NetworkModel):
    shape: Shape
    members: tuple[TableMember, ...]

    @functools.cached_property
    def networks(self) -> list[TableNetwork]:
        return [
            filled(TableNetwork(own.scales, self.schema, self.shape, output_count(self.target)), own.weights)
            for own in self.members
        ]

    def outputs(self, table: Any, n_jobs: int | None) -> np.ndarray:
        return self.outputs_of(encode(self.schema, table), range(len(self.members)), thread_count(n_jobs))

    def score_one(self, row: Mapping[str, Any]) -> np.ndarray:
        """A dict's scores, as 1 x outputs."""
        block = encode_row(self.schema, row)[:, None]
        outputs = by_rows(lambda _: self._mean(block, range(len(self.members))), np.ones(1, int), 1, 1)
        return np.asarray(self.shift + self.scale * outputs)

    def outputs_of(self, rows: Encoded, members: range, n_threads: int) -> np.ndarray:
        if not rows.n_rows:
            return np.empty((0, output_count(self.target)))
        sizes = np.full(rows.n_rows, len(self.schema.features) + 1)
        return by_rows(lambda at: self._mean(rows.take(at).block(), members), sizes, _PIECE_TOKENS, n_threads)

    def _mean(self, block: np.ndarray, members: range) -> Tensor:
        outputs = [
            self.networks[at](places_of(self.members[at].scales, self.schema, block)) for at in members
        ]
        return torch.stack(outputs).mean(0)

    def check(self) -> None:
        check_schema(self.schema)
        super().check()
        check_shape(self.shape)
        for member in self.members:
            check_scales(member.scales, self.schema)
        require(self.networks, "it has no networks")


def fit_table(
    dataset: Dataset,
    validation: Encoded | None,
    study: Study,
    shape: Shape,
    rate: float,
    n_members: int | None,
    plan: Plan,
) -> Fitted:
    schema, n_outputs = dataset.schema, output_count(study.target)
    if (n_tokens := len(schema.features) + 1) > MOST_TOKENS:
        raise DataError(
            f"The table has {n_tokens - 1:,} columns and date parts; the limit for a transformer is "
            f"{MOST_TOKENS - 1:,}. A tree model suits so wide a table."
        )
    parts = [dataset.features] if validation is None else [dataset.features, validation]
    y = (
        dataset.y
        if study.target.classes is not None
        else (dataset.y - study.scaling[0]) / (study.scaling[1] or 1)
    )
    dataset = replace(dataset, y=y, weight=study.weight[: dataset.n_rows])
    batch_size = int(np.clip(dataset.n_rows // 50, 32, 128))
    plan = plan.or_else(batch_size=batch_size, learning_rate=6e-3, weight_decay=0.1)
    work = dataset.n_rows * n_tokens * (1 + n_tokens / 200)
    plan, n_members = share_budget(plan, n_members, dataset.n_rows, _BUDGET_TOKENS / work, _WANTED_STEPS)

    def fit(
        split: Split, random: np.random.Generator, after: Callable[[], None]
    ) -> tuple[TableMember, History]:
        scales = choose_scales(dataset.take(split.trains), random) if schema.features else ()
        places = np.concatenate(
            [
                places_of(scales, schema, part.block(start, min(start + 8192, part.n_rows)))
                for part in parts
                for start in range(0, part.n_rows, 8192)
            ]
        )
        check_size(TableNetwork(scales, schema, shape, n_outputs))
        network = TableNetwork(scales, schema, shape, n_outputs, random, rate)

        def losses(learner: TableNetwork, rows: np.ndarray, draws: Random) -> Tensor:
            return study.losses(learner(places[rows], draws), rows)

        lesson = Lesson(losses, np.full(len(places), n_tokens), _PIECE_TOKENS, study.weight, *split)
        history = train(network, lesson, plan, random, after)
        return TableMember(scales, arrays_of(network)), history

    members, history, splits = fit_members(fit, study.splits(n_members), plan)
    model = TableModel(schema=schema, shape=shape, members=members, **study.model_fields())
    first = 0 if validation is None else dataset.n_rows

    def outputs(member: int, rows: np.ndarray) -> np.ndarray:
        return model.outputs_of(parts[-1].take(rows - first), range(member, member + 1), plan.n_threads)

    return Fitted(model, history, held_out_predictions(study, splits, outputs))
