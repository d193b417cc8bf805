"""A changed default alters no saved model, though 0.1.0 left out the arguments that held theirs."""

import inspect

import numpy as np
import pytest

import sapwood
from sapwood.model.file.container import read_document, write_document
from sapwood.model.file.store import read_saved
from tests.model.keep_saved import FOLDER, table_example

X, Y, _ = table_example()


def change_every_default(monkeypatch, *kinds):
    for kind in kinds:
        constructor = inspect.unwrap(kind.__init__)
        monkeypatch.setattr(constructor, "__defaults__", ("changed",) * len(constructor.__defaults__ or ()))
        monkeypatch.setattr(
            constructor, "__kwdefaults__", dict.fromkeys(constructor.__kwdefaults__, "changed")
        )
        assert set(kind().get_params(deep=False).values()) == {"changed"}


def arguments_of(model):
    return {name: repr(value) for name, value in model.get_params().items() if name != "estimator"}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.sapwood")), ids=lambda path: path.stem)
def test_a_saved_model_keeps_its_arguments_when_the_defaults_change(path, monkeypatch):
    if "Transformer" in path.name or "Autoencoder" in path.name:
        pytest.importorskip("torch")
    model = sapwood.load(path)
    lacking = model.get_params(deep=False).keys() - read_saved(path).arguments.keys()
    assert not lacking, f"add {sorted(lacking)} to src/sapwood/model/file/migrate.py"
    change_every_default(monkeypatch, type(model))
    assert arguments_of(sapwood.load(path)) == arguments_of(model)


@pytest.mark.parametrize("is_from_0_1_0", [False, True])
@pytest.mark.parametrize("given", [{}, {"ccp_alpha": 0.001}])
@pytest.mark.parametrize("family", ["Bagging", "AdaBoost"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_a_nested_tree_keeps_its_arguments_too(task, family, given, is_from_0_1_0, tmp_path, monkeypatch):
    tree, ensemble = getattr(sapwood, f"DecisionTree{task}"), getattr(sapwood, family + task)
    y = np.asarray(Y) > np.median(Y) if task == "Classifier" else Y
    model, path = ensemble(tree(**given), n_estimators=2, random_state=0).fit(X, y), tmp_path / "model"
    model.save(path)
    document = read_document(path)
    assert document["arguments"]["estimator"] == model.estimator.get_params()
    if is_from_0_1_0:
        left = {"estimator": given, "n_estimators": 2, "random_state": 0}
        write_document(path, document | {"arguments": left})
    change_every_default(monkeypatch, tree, ensemble)
    loaded = sapwood.load(path)
    assert arguments_of(loaded) == arguments_of(model)
    np.testing.assert_array_equal(loaded.fit(X, y).predict(X), model.predict(X))
