"""The sequence transformer: its saved model, and training it from scratch."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sapwood.model.checks import require
from sapwood.neural.devices import RowIndex, moved, usable_threads
from sapwood.neural.execution import chunks_of, map_rows, torch_map
from sapwood.neural.layers import Random, TransformerConfig, chunk_tokens
from sapwood.neural.limits import MAX_TOKENS
from sapwood.neural.precision import Precision, has_bfloat16
from sapwood.neural.sequence.encoders import PretrainedNetwork, ScratchNetwork, SequenceNetwork, masked_mean
from sapwood.neural.sequence.frozen import FrozenEncoder, map_distinct
from sapwood.neural.sequence.inputs import Sequences, holds_text, read_sequences
from sapwood.neural.sequence.pretrained_tokenizer import PretrainedTokenizer
from sapwood.neural.sequence.tokens import AnyTokenizer, PackedSequences, Patches, tokenize, tokenized_rows
from sapwood.neural.sequence.vocabulary import Vocabulary
from sapwood.neural.supervised import (
    HoldoutSplit,
    Loss,
    NetworkFit,
    NetworkScorer,
    TrainingLabels,
    allocate_budget,
    fit_members,
    held_out_predictions,
    output_count,
)
from sapwood.neural.training import EpochHistory, TrainerParams, TrainingTask, check_size, train
from sapwood.neural.weights import arrays_of, check_config, with_weights
from sapwood.plots.attention import Attention
from sapwood.runtime.threads import thread_count
from sapwood.table.schema import Schema

_BUDGET_TOKENS = 13e6  # two or three minutes of one core at the default size
_TARGET_STEPS = 1_200


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceScorer(NetworkScorer):
    """Exactly one of `vocabulary`, `patches` and `pretrained_tokenizer` is set.

    `precision` is that in which a pretrained encoder read the rows that its head was fitted on.
    """

    config: TransformerConfig
    max_length: int
    members: tuple[dict[str, Any], ...]
    vocabulary: Vocabulary | None = None
    patches: Patches | None = None
    pretrained_tokenizer: PretrainedTokenizer | None = None
    precision: Precision = "float32"

    @property
    def tokenizer(self) -> AnyTokenizer:
        (tokenizer,) = (
            own for own in (self.vocabulary, self.patches, self.pretrained_tokenizer) if own is not None
        )
        return tokenizer

    @functools.cached_property
    def networks(self) -> list[SequenceNetwork]:
        tokenizer, sizes = self.tokenizer, (self.max_length, self.config, self.n_outputs)

        def build(weights: dict[str, Any]) -> SequenceNetwork:
            if isinstance(tokenizer, PretrainedTokenizer):
                return with_weights(PretrainedNetwork(tokenizer.n_tokens, *sizes), weights, torch.float32)
            return with_weights(_scratch_network(tokenizer, *sizes), weights)

        return [moved(build(weights), self.device) for weights in self.members]

    @functools.cached_property
    def frozen(self) -> FrozenEncoder | None:
        """A pretrained network as it predicts: as it was fitted, unless asked or the device cannot."""
        if not isinstance(network := self.networks[0], PretrainedNetwork):
            return None
        usual = self.precision if has_bfloat16(self.device) else "float32"
        return FrozenEncoder(network, self.asked_precision or usual)

    def scores(self, schema: Schema, table: Any, n_jobs: int | None) -> np.ndarray:
        inputs = self._inputs(read_sequences(table, self.schema))
        rows = np.arange(len(inputs.lengths))
        return self.scaled(self.outputs_of(inputs, rows, self.networks, thread_count(n_jobs)))

    def outputs_of(
        self, inputs: PackedSequences, rows: np.ndarray, networks: list[SequenceNetwork], n_threads: int
    ) -> np.ndarray:
        def mean(at: np.ndarray) -> Tensor:
            values, mask = inputs.padded(rows[at])
            return torch.stack([network(values, mask) for network in networks]).mean(0)

        if not len(rows):
            return np.empty((0, self.n_outputs))
        n_threads = usable_threads(self.device, n_threads)
        if self.frozen:
            return map_distinct(self.frozen.outputs, inputs, rows, n_threads)
        return map_rows(mean, inputs.lengths[rows], chunk_tokens(self.config), n_threads)

    def embeddings(self, table: Any, per_token: bool, n_jobs: int | None) -> Any:
        """Each row's tokens x width, or their mean. The members' embeddings are concatenated."""
        inputs, networks = self._inputs(read_sequences(table, self.schema)), self.networks
        n_rows, frozen = len(inputs.lengths), self.frozen
        n_threads = usable_threads(self.device, thread_count(n_jobs))
        if frozen and n_rows and not per_token:
            return map_distinct(frozen.embedded, inputs, np.arange(n_rows), n_threads).astype(np.float64)
        found: list[Any] = [None] * n_rows

        def embed(rows: np.ndarray) -> None:
            if frozen:
                embeddings = (
                    frozen.tokens(inputs, rows).cpu().double().split_with_sizes(inputs.lengths[rows].tolist())
                )
            else:
                values, mask = inputs.padded(rows)
                tokens = (
                    torch.cat([network.encode(values, mask)[0] for network in networks], dim=2).cpu().double()
                )
                embeddings = (tokens if per_token else masked_mean(tokens, mask.cpu())).unbind()
            for row, own in zip(rows.tolist(), embeddings, strict=True):
                found[row] = own[: inputs.lengths[row]].numpy().copy() if per_token else own.numpy()

        torch_map(embed, chunks_of(inputs.lengths, chunk_tokens(self.config)), n_threads)
        return found if per_token else np.array(found).reshape(n_rows, len(networks) * self.config.width)

    def attention(self, sequences: Sequences, member: int) -> Attention:
        """One member's attention over the first of these sequences."""
        inputs, network, layers = self._inputs(sequences), self.networks[member], list[Tensor]()
        torch_map(lambda rows: network.encode(*inputs.padded(rows), attentions=layers), [np.arange(1)], 1)
        names = next(tokenized_rows(self.tokenizer, sequences, self.max_length)).names
        return Attention(names, np.stack([weights[0].cpu().numpy() for weights in layers], dtype=np.float64))

    def _inputs(self, sequences: Sequences) -> PackedSequences:
        return PackedSequences(tokenize(self.tokenizer, sequences, self.max_length), self.device)

    def check(self) -> None:
        kinds = {(column.kind, column.dtype, column.set_aside) for column in self.schema.columns}
        is_text = kinds == {("text", "string", None)} and len(self.schema.columns) == 1
        require(is_text or kinds == {("number", "float", None)}, "its columns are not a sequence's")
        require(
            not self.schema.features and holds_text(self.schema) == (self.patches is None),
            "its tokenizer does not match its columns",
        )
        super().check()
        check_config(self.config)
        require(0 < self.max_length <= MAX_TOKENS, "its maximum length is out of range")
        if self.patches is not None:
            self.patches.check()
        if self.vocabulary is not None:
            require(self.vocabulary.tokens[:1] == ("",), "its vocabulary has no unknown token")
        require(
            self.pretrained_tokenizer is None or len(self.members) < 2, "it has several pretrained encoders"
        )
        require(self.networks, "it has no networks")


def sequence_task(
    inputs: PackedSequences,
    labels: TrainingLabels,
    loss: Loss,
    config: TransformerConfig,
    split: HoldoutSplit,
) -> TrainingTask:
    def losses(network: SequenceNetwork, rows: RowIndex, random: Random) -> Tensor:
        return loss(network(*inputs.padded(rows), random), rows.device)

    return TrainingTask(losses, inputs.lengths, chunk_tokens(config), labels.weight, *split)


def _scratch_network(
    tokenizer: Vocabulary | Patches,
    max_length: int,
    config: TransformerConfig,
    n_outputs: int,
    random: Random = None,
    rate: float = 0.0,
) -> ScratchNetwork:
    n_inputs = tokenizer.n_inputs if isinstance(tokenizer, Patches) else len(tokenizer.tokens)
    return ScratchNetwork(
        n_inputs, isinstance(tokenizer, Patches), max_length, config, n_outputs, random, rate
    )


def fit_sequences(
    sequences: Sequences,
    tokenizer: Vocabulary | Patches,
    max_length: int,
    labels: TrainingLabels,
    config: TransformerConfig,
    rate: float,
    n_members: int | None,
    params: TrainerParams,
) -> NetworkFit:
    n_rows, n_outputs = len(labels.split.fold_ids), output_count(labels.target)
    check_size(_scratch_network(tokenizer, max_length, config, n_outputs))
    inputs = PackedSequences(tokenize(tokenizer, sequences, max_length, fitting=True), params.device)
    sizes, loss = inputs.lengths[:n_rows], labels.loss_function(params.device)
    params = params.with_defaults(batch_size=32, learning_rate=3e-3, weight_decay=0.1)
    work = float(np.sum(10 + sizes * (1 + sizes / 300)))
    params, n_members = allocate_budget(params, n_members, n_rows, _BUDGET_TOKENS / work, _TARGET_STEPS)

    def fit(
        split: HoldoutSplit, random: np.random.Generator, after: Callable[[], None]
    ) -> tuple[Any, EpochHistory]:
        network = _scratch_network(tokenizer, max_length, config, n_outputs, random, rate)
        history = train(network, sequence_task(inputs, labels, loss, config, split), params, random, after)
        return arrays_of(network), history

    members, history, splits = fit_members(fit, labels.splits(n_members), params)
    scorer = SequenceScorer(
        schema=sequences.schema,
        config=config,
        max_length=max_length,
        members=members,
        vocabulary=tokenizer if isinstance(tokenizer, Vocabulary) else None,
        patches=tokenizer if isinstance(tokenizer, Patches) else None,
        **labels.scorer_fields(),
    ).on(params.device)

    def outputs(member: int, rows: np.ndarray) -> np.ndarray:
        return scorer.outputs_of(inputs, rows, [scorer.networks[member]], params.n_threads)

    return NetworkFit.of(scorer, history, held_out_predictions(labels, splits, outputs))
