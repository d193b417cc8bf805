"""The code for accelerators. Only the tests marked `gpu` need one."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import sapwood
from sapwood.neural import devices, training
from sapwood.neural.layers import Linear
from sapwood.neural.precision import choose_precision

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

RANDOM = np.random.default_rng(0)
SIZE = RANDOM.uniform(-1, 1, 120)
TABLE = pd.DataFrame(
    {"a": SIZE, "b": np.where(SIZE > 0.9, np.nan, SIZE**3), "c": np.where(SIZE > 0, "y", "n")}
)
TEXTS = [("A" if size > 0 else "C") * (1 + row % 5) for row, size in enumerate(SIZE)]
SERIES = [np.full((2 + row % 5, 2), size) for row, size in enumerate(SIZE)]
QUICK = {"max_epochs": 10, "batch_size": 32, "learning_rate": 0.03, "random_state": 0}
TINY = {"width": 8, "n_heads": 1, "n_blocks": 1, "n_estimators": 1, **QUICK}
CASES = {
    "table": (sapwood.TableTransformerRegressor(**TINY), TABLE, SIZE),
    "text": (sapwood.SequenceTransformerClassifier(**TINY), TEXTS, SIZE > 0),
    "series": (sapwood.SequenceTransformerClassifier(**TINY), SERIES, np.digitize(SIZE, [-0.5, 0.5])),
    **{
        noise: (sapwood.Autoencoder(2, (16,), noise=0.1, noise_type=noise, **QUICK), TABLE, None)
        for noise in ("mask", "swap", "gaussian")
    },
}


@pytest.fixture(params=CASES)
def case(request):
    model, X, y = CASES[request.param]
    return clone(model).set_params(device="cpu"), X, y


def answers(model, X):
    method = next(name for name in ("predict_proba", "score_samples", "predict") if hasattr(model, name))
    return getattr(model, method)(X)


def assert_learned(model, X, y):
    if y is None:
        assert model.reconstruction_error(X).mean() < 0.3  # the mean row's is about 0.9
    else:
        assert model.score(X, y) > 0.8


def test_training_in_bfloat16_learns_as_well(case):
    model, X, y = case
    exact, rounded = (clone(model).set_params(precision=own).fit(X, y) for own in ("float32", "bfloat16"))
    assert_learned(rounded, X, y)
    assert not np.array_equal(answers(rounded, X), answers(exact, X))
    assert min(rounded.validation_loss_) < 1.05 * min(exact.validation_loss_) + 0.005


@pytest.mark.parametrize(
    ("features", "width", "expected"),
    [
        ({"avx512_bf16": True}, 256, "bfloat16"),
        ({"amx_bf16": True}, 384, "bfloat16"),
        ({"avx512_bf16": True}, 64, "float32"),
        ({"avx512_f": True, "avx512_bf16": False}, 384, "float32"),
    ],
)
def test_auto_takes_bfloat16_for_a_wide_network_on_hardware_that_has_it(
    features, width, expected, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert choose_precision(None, devices.CPU, Linear(width, 4 * width, None)) == expected


class EpochEndedError(Exception):
    pass


class HostTraffic(TorchDispatchMode):
    """Lists the operations that mix the host's tensors with the device's, up to the first read of a value."""

    def __init__(self):
        super().__init__()
        self.events = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            raise EpochEndedError
        result = operation(*args, **kwargs or {})
        tensors = [own for own in tree_leaves((args, kwargs, result)) if torch.is_tensor(own) and own.ndim]
        if len({own.device for own in tensors}) > 1:
            self.events.append(str(operation))
        return result


def test_an_epoch_neither_copies_to_the_device_nor_waits_for_it(case, monkeypatch):
    """Torch's "meta" device stands in: it has shapes but no values, so any read from it fails."""
    (model, X, y), traffic, set_gradients = case, HostTraffic(), training._set_gradients
    monkeypatch.setattr(devices, "choose_device", lambda _: torch.device("meta"))
    monkeypatch.setattr(devices, "_generator", lambda *_: None)

    def step(*arguments):
        traffic.events.append("step")
        return set_gradients(*arguments)

    monkeypatch.setattr(training, "_set_gradients", step)
    with pytest.raises(EpochEndedError), traffic:
        model.set_params(early_stopping=False).fit(X, y)
    first_step = traffic.events.index("step")
    assert first_step > 0, "the copies before the epoch must be seen"
    assert traffic.events[first_step:] == ["step"] * 4


def test_the_accelerators_code_learns_and_predicts_as_the_cpus_does(case, monkeypatch):
    model, X, y = case
    with monkeypatch.context() as patch:
        patch.setattr(devices, "_HOST_TYPE", "none")
        expected = answers(model.fit(X, y), X)
    assert_learned(model, X, y)
    np.testing.assert_allclose(answers(model, X), expected, atol=1e-12)


def test_prediction_moves_to_the_device_or_stays_on_the_cpu_where_it_is_absent(case, monkeypatch):
    model, X, y = case
    expected = answers(model.set_params(max_epochs=1).fit(X, y), X)
    assert np.array_equal(answers(model.set_params(device="cuda:99"), X), expected)
    with (
        monkeypatch.context() as patch,
        pytest.raises((NotImplementedError, RuntimeError), match="meta tensor"),
    ):
        patch.setattr(devices, "prediction_device", lambda _: torch.device("meta"))
        answers(model, X)  # computed there, up to reading the result
    assert np.array_equal(answers(pickle.loads(pickle.dumps(model)), X), expected)


@pytest.mark.parametrize(("cuda", "mps", "expected"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")])
def test_auto_prefers_cuda_then_mps(cuda, mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert devices.choose_device("auto").type == expected


@pytest.mark.gpu
@pytest.mark.skipif(devices.choose_device("auto").type == "cpu", reason="torch finds no GPU (CUDA or MPS)")
def test_a_model_learns_on_a_gpu_and_agrees_on_the_cpu(case, tmp_path):
    model, X, y = case
    model.set_params(device="auto").fit(X, y).save(tmp_path / "m")
    assert_learned(model, X, y)
    on_cpu = sapwood.load(tmp_path / "m").set_params(device="cpu")
    np.testing.assert_allclose(answers(on_cpu, X), answers(model, X), rtol=1e-3, atol=1e-4)
