"""Fitting a pretrained encoder to a target: a linear head, and then optional fine-tuning."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sapwood.neural.devices import moved
from sapwood.neural.precision import choose_precision
from sapwood.neural.sequence.checkpoints import load_encoder
from sapwood.neural.sequence.frozen import FrozenEncoder, map_distinct
from sapwood.neural.sequence.head import fit_head
from sapwood.neural.sequence.inputs import Sequences
from sapwood.neural.sequence.tokens import PackedSequences, tokenize
from sapwood.neural.sequence.transformer import SequenceScorer, sequence_task
from sapwood.neural.supervised import (
    NetworkFit,
    TrainingLabels,
    fit_members,
    held_out_predictions,
    output_count,
)
from sapwood.neural.training import EpochHistory, TrainerParams, train
from sapwood.neural.weights import arrays_of
from sapwood.runtime import progress


def fit_pretrained(
    sequences: Sequences,
    source: Any,
    max_length: int,
    fine_tune: bool,
    labels: TrainingLabels,
    rate: float,
    params: TrainerParams,
) -> NetworkFit:
    """Fit a head on the frozen encoder. Fine-tuning starts from there, so a random head cannot wreck it."""
    encoder = load_encoder(source, max_length, output_count(labels.target))
    max_length, n_rows = len(encoder.weights["positions"]), len(labels.split.fold_ids)
    inputs = PackedSequences(tokenize(encoder.tokenizer, sequences, max_length, fitting=True), params.device)
    untuned = moved(encoder.network(encoder.weights), params.device)
    precision = choose_precision(params.precision, params.device, untuned)
    features = _pooled_embeddings(FrozenEncoder(untuned, precision), inputs, params.n_threads)
    tuning = labels.splits(1)
    if fine_tune:
        rows, folds = (
            tuning[0].train_rows,
            tuning if labels.validation_fraction else replace(labels, validation_fraction=0.2).splits(1),
        )
    else:
        rows, folds = np.arange(n_rows), replace(labels, validation_fraction=0.2).splits(5)
        folds = list({split.val_rows.tobytes(): split for split in folds}.values())
    head, held_out = fit_head(features, labels, rows, folds, params.n_threads)
    weights, history = encoder.weights | head, EpochHistory(np.empty(0), 0, False)
    if fine_tune:
        params = params.with_defaults(
            epochs=3, batch_size=32, learning_rate=3e-5, weight_decay=0.01, patience=2
        )

        def fit(split: Any, random: np.random.Generator, after: Any) -> tuple[dict[str, Any], EpochHistory]:
            network = encoder.network(weights, rate)
            task = sequence_task(inputs, labels, labels.loss_function(params.device), encoder.config, split)
            history = train(network, task, params, random, after)
            return arrays_of(network), history

        (weights,), history, _ = fit_members(fit, tuning, params)
    scorer = SequenceScorer(
        schema=sequences.schema,
        config=encoder.config,
        max_length=max_length,
        members=(weights,),
        pretrained_tokenizer=encoder.tokenizer,
        precision=precision,
        **labels.scorer_fields(),
    ).on(params.device, params.precision)
    if fine_tune:
        held_out = held_out_predictions(
            labels,
            tuning,
            lambda _, at: scorer.outputs_of(inputs, at, scorer.networks, params.n_threads),
        )
    return NetworkFit.of(scorer, history, held_out)


def _pooled_embeddings(encoder: FrozenEncoder, inputs: PackedSequences, n_threads: int) -> np.ndarray:
    n_copies, sizes = np.bincount(inputs.first_copies), list[int]()

    def embed(inputs: PackedSequences, rows: np.ndarray) -> torch.Tensor:
        sizes.append(int(n_copies[rows].sum()))
        progress.report("texts read", sum(sizes), len(inputs.lengths))
        return encoder.pooled(inputs, rows)

    return map_distinct(embed, inputs, np.arange(len(inputs.lengths)), n_threads)
