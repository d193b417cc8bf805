import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sapwood import SettingError
from sapwood.data.split import Split, fold_ids_by_row
from sapwood.neural.execution import chunks_of
from sapwood.neural.layers import Linear
from sapwood.neural.supervised import TrainingLabels
from sapwood.neural.training import TrainerParams, TrainingTask, schedule, train
from sapwood.table.target import Target

PARAMS = TrainerParams(
    0, torch.device("cpu"), 1, epochs=30, batch_size=10, learning_rate=0.2, weight_decay=0.0
)


def fit_a_constant(y, n_training, params=PARAMS, weight=None, chunk=100):
    network, rows = Linear(1, 1, np.random.default_rng(0)), np.arange(len(y))

    def losses(learner, at, _):
        return (learner(torch.zeros(len(at.host), 1))[:, 0] - torch.from_numpy(y[at.host])) ** 2

    weight = np.ones(len(y)) if weight is None else weight
    task = TrainingTask(losses, np.ones(len(y), int), chunk, weight, rows[:n_training], rows[n_training:])
    history = train(network, task, params, np.random.default_rng(0))
    return network.bias.item(), history


def test_early_stopping_restores_the_best_weights():
    y = np.append(np.full(20, 3.0), np.ones(5))  # training passes the held-out rows' value, and goes on
    constant, history = fit_a_constant(y, 20, replace(PARAMS, patience=3))
    assert history.n_epochs == history.validation_loss.argmin() + 4 < 30
    assert (constant - 1) ** 2 == pytest.approx(history.validation_loss.min(), abs=1e-6)


def test_weights_give_the_weighted_mean():
    y = np.repeat([0.0, 0.4], 50)
    assert fit_a_constant(y, 100, weight=np.repeat([1.0, 3.0], 50))[0] == pytest.approx(0.3, abs=0.02)


def test_chunks_add_up_to_the_batch_on_any_number_of_threads():
    y, params = np.linspace(0, 1, 20), replace(PARAMS, epochs=3)
    whole, chunks = (fit_a_constant(y, 20, params, chunk=chunk)[0] for chunk in (100, 3))
    assert chunks == pytest.approx(whole, abs=1e-5)
    assert fit_a_constant(y, 20, replace(params, n_threads=3), chunk=3)[0] == chunks


def test_a_deadline_ends_training_with_what_was_learned():
    constant, history = fit_a_constant(np.ones(30), 20, replace(PARAMS, epochs=5, deadline=-math.inf))
    assert history.out_of_time and history.n_epochs == 1 and constant > 0


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(SettingError, match="stopped being finite in epoch 1; try a learning_rate below"):
        fit_a_constant(np.array([1.0, np.inf]), 2)


def test_the_rate_rises_then_falls():
    rates = np.array([schedule(step, 500) for step in range(1, 501)])
    assert rates.argmax() == 19 and (np.diff(rates[19:]) < 0).all() and 0 < rates[-1] < 1e-4


@given(st.lists(st.integers(1, 60), max_size=80), st.integers(1, 200))
def test_chunks_hold_each_row_once_within_their_bound(sizes, max_size):
    sizes = np.array(sizes, int)
    chunks = chunks_of(sizes, max_size)
    assert sorted(row for chunk in chunks for row in chunk) == list(range(len(sizes)))
    assert all(len(chunk) == 1 or len(chunk) * sizes[chunk].max() <= max_size for chunk in chunks)


def test_members_hold_out_different_rows_with_every_class_unless_time_orders_them():
    y = np.repeat([0, 1], 200)  # sorted by its target
    labels = TrainingLabels(
        Target(None, np.arange(2)), y, np.ones(400), Split(fold_ids_by_row(400, 0, y)), 0.1
    )
    held = [split.val_rows for split in labels.splits(5)]
    assert len(np.unique(np.concatenate(held))) == sum(map(len, held))
    assert all(0.4 < y[own].mean() < 0.6 for own in held)
    by_time = replace(labels, split=Split((np.arange(400)[::-1] // 2).astype(np.uint8), "time"))
    assert all(split.val_rows.tolist() == list(range(360, 400)) for split in by_time.splits(3))
