"""What holds for every neural estimator."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood import (
    Autoencoder,
    DamagedModelError,
    SequenceTransformerClassifier,
    SequenceTransformerRegressor,
    SettingError,
    TableTransformerClassifier,
    TableTransformerRegressor,
)
from sapwood.model.file.container import read_document, write_document
from sapwood.runtime import progress
from tests.model.keep_saved import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

TINY = {"width": 8, "n_heads": 1, "n_blocks": 1, "dropout": 0.0, "random_state": 0, "n_jobs": 1}
X = np.random.default_rng(0).normal(size=(120, 6))
Y = (X[:, 0] > 0).astype(int)


def to_check():
    quick = {"n_estimators": 1, "max_epochs": 1, "learning_rate": 0.02, **TINY}
    kinds = TableTransformerClassifier, TableTransformerRegressor, SequenceTransformerClassifier
    return [
        *(kind(**quick) for kind in kinds),
        SequenceTransformerRegressor(**quick),
        Autoencoder(hidden=(8,), contamination=0.1, max_epochs=1, n_jobs=1),  # the checks expect outliers
    ]


def draws_batches(_):
    reason = "repeating a row changes the batches, and how many there are"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(to_check(), expected_failed_checks=draws_batches)
def test_scikit_learns_checks(estimator, check):
    must_learn = getattr(check, "func", check).__name__.endswith(
        ("_train", "_classifiers", "classifiers_classes")
    )
    check(clone(estimator).set_params(max_epochs=16) if must_learn else estimator)


@pytest.fixture(params=["table", "sequence", "autoencoder"])
def model(request):
    if request.param == "autoencoder":
        return Autoencoder(hidden=(4096,), max_epochs=1, random_state=0, n_jobs=1)  # a batch has two chunks
    kind = TableTransformerRegressor if request.param == "table" else SequenceTransformerClassifier
    return kind(**TINY | {"dropout": 0.1}, n_estimators=2, max_epochs=2)


def answers(model):
    return getattr(
        model, next(name for name in ("predict_proba", "score_samples", "predict") if hasattr(model, name))
    )(X)


def test_a_fit_leaves_torchs_seed_and_threads_and_works_without_gradients(model):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    state = torch.get_rng_state()
    try:
        with torch.no_grad():
            answers(model.set_params(n_jobs=2).fit(X, Y))
        assert torch.get_num_threads() == 3 and torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(before)


def test_only_the_seed_decides_the_model_whatever_the_threads(model):
    expected, threads = answers(model.fit(X, Y)), torch.get_num_threads()
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda n: answers(clone(model).set_params(n_jobs=n).fit(X, Y)), (2, 3)):
            assert np.array_equal(found, expected)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == threads
    assert not np.array_equal(answers(model.set_params(random_state=1).fit(X, Y)), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_fits_the_same_model(model):
    import multiprocessing

    expected = answers(model.set_params(n_jobs=2).fit(X, Y))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(not np.array_equal(answers(model.fit(X, Y)), expected)), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_files_and_pickles_answer_the_same(model, tmp_path):
    expected = answers(model.fit(X, Y))
    model.model_.facts.weight = "w"
    model.save(tmp_path / "m")
    for copy in (sapwood.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(answers(copy), expected)
        assert copy.get_params() == model.get_params() and copy.model_.facts.weight == "w"


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from leaves(item, (*path, key))
    elif "intervals" not in path:
        yield path, value


def test_an_altered_file_is_refused_or_still_answers(model, tmp_path):
    model.set_params(**{"hidden": (4,)} if isinstance(model, Autoencoder) else {"n_estimators": 1})
    model.fit(X, Y).save(tmp_path / "m")
    document, n_refused = read_document(tmp_path / "m"), 0
    for path, value in list(leaves(document["state"]["network"])):
        holder = document["state"]["network"]
        for key in path[:-1]:
            holder = holder[key]
        is_array = isinstance(value, np.ndarray) and value.size
        for altered in (value[1:], value * np.nan) if is_array else (None, -1, 10**12):
            holder[path[-1]] = altered
            write_document(tmp_path / "m", document)
            try:
                opened = sapwood.load(tmp_path / "m")
            except DamagedModelError:
                n_refused += 1
            else:
                assert np.isfinite(answers(opened)).all(), (path, altered)
        holder[path[-1]] = value
    assert n_refused > 40


def test_progress_is_reported_and_an_interruption_leaves_no_model(model):
    def interrupt(stage, done, total):
        assert (stage, done) == ("epochs", 1) and total
        raise KeyboardInterrupt

    with progress.reporting(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert not hasattr(model, "model_")


def test_a_time_limit_leaves_a_usable_model(model):
    model.set_params(max_epochs=10**6, time_limit=1e-6).fit(X, Y)
    assert model.n_epochs_ == getattr(model, "n_estimators_", 1) == 1 and np.isfinite(answers(model)).all()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"learning_rate": 1e25}, "stopped being finite"),
        ({"device": "abacus"}, "device='abacus' cannot be used"),
        ({"max_epochs": 0}, "max_epochs"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_settings_are_named(model, setting, message):
    with pytest.raises(SettingError, match=message):
        model.set_params(**setting).fit(X, Y)


def test_without_torch_trees_work_and_networks_say_what_to_install():
    script = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name="torch")
sys.meta_path.insert(0, Absent())
from pathlib import Path
from sapwood import *
FOLDER = Path(sys.argv[1])
load(next(FOLDER.glob("GradientBoostingRegressor-*.sapwood")))
for use in (Autoencoder, TableTransformerRegressor, lambda: load(next(FOLDER.glob("Sequence*.sapwood")))):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, FOLDER], capture_output=True, text=True)
    assert done.stdout.count('pip install ".[neural]"') == 3, done.stderr
