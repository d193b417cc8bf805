"""The additive estimators: arguments, attributes, files and commands. The learner has its own tests."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood import AdditiveClassifier, AdditiveRegressor, DamagedModelError, SettingError
from sapwood.cli import main
from sapwood.model.file.container import read_document, write_document

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, n_rows)).round(2)
    town = random.choice(["York", "Hull", "Leeds"], n_rows)
    return pl.DataFrame({"a": a, "b": b, "c": c, "town": town}), 2 * a + b * c + (town == "York") + noise / 4


X, Y = table(700, 0)


@pytest.fixture(scope="module")
def model():
    return AdditiveRegressor(n_pairs=1, random_state=0).fit(X, Y)


@parametrize_with_checks(
    [AdditiveClassifier(n_pairs=0), AdditiveRegressor(n_pairs=0)],
    expected_failed_checks=lambda _: dict.fromkeys(
        ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"),
        "bags and limits count rows, not weight",
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_terms_are_the_users_columns_and_the_true_pair(model):
    assert model.terms_.names == ["a", "b", "c", "town", "b & c"] and model.banding_ is None
    assert model.score(*table(2000, 1)) > 0.9
    a, b, c, town, pair = (term.importance for term in model.terms_)
    sizes = np.array([a, b + pair / 2, c + pair / 2, town])
    np.testing.assert_allclose(model.feature_importances_, sizes / sizes.sum())
    assert model.to_frame().equals(model.terms_.to_frame())


def test_every_way_to_predict_gives_the_same_bits(model, tmp_path):
    model.save(path := tmp_path / "model.sapwood")
    assert "ensemble" not in read_document(path)["model"]
    expected, loaded = model.predict(X), sapwood.load(path)
    for other in (loaded, sapwood.Predictor(path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict(X), expected)
        assert other.predict_one(X.row(5, named=True)) == expected[5]
        assert np.array_equal(other.predict_interval(X), model.predict_interval(X))
    assert loaded.to_frame().equals(model.to_frame())


def test_interaction_constraints_hold_and_are_saved(tmp_path):
    model = AdditiveRegressor(n_pairs=3, interaction_cst=[{"a", "b"}], random_state=0).fit(X, Y)
    assert {term.columns for term in model.terms_[4:]} <= {("a", "b"), ("c", "town")}
    model.save(tmp_path / "model")
    assert set(sapwood.load(tmp_path / "model").interaction_cst[0]) == {"a", "b"}


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (AdditiveRegressor(n_pairs=-1), "n_pairs"),
        (AdditiveRegressor(max_bands=1), "max_bands"),
        (AdditiveRegressor(loss="huber"), "loss.*poisson"),
        (AdditiveClassifier(monotonic_cst={"a": 1}), "monotonic_cst needs two classes"),
    ],
)
def test_wrong_settings_are_named(estimator, message):
    with pytest.raises(SettingError, match=message):
        estimator.fit(X, np.digitize(Y, [-1, 1]))


def test_one_class_is_certain(tmp_path):
    AdditiveClassifier().fit(X, ["only"] * len(X)).save(tmp_path / "model")
    model = sapwood.load(tmp_path / "model")
    assert model.predict_proba(X[:2]).tolist() == [[1.0], [1.0]] and len(model.terms_) == 0
    assert "only" in model.report(X, ["only"] * len(X)).html
    assert model.to_table().select("effect_only", "categories").rows() == [(1.0, '["only"]')]


def axis(term, **changes):
    return lambda terms: terms[term]["axes"][0].update(changes)


def changed(term, key, change):
    return lambda terms: terms[term].update({key: change(terms[term][key])})


DAMAGE = {
    "no such feature": axis(0, feature=4),
    "a negative feature": axis(0, feature=-1),
    "edges for categories": axis(0, feature=3),
    "no edges": axis(0, edges=None),
    "falling edges": lambda terms: terms[0]["axes"][0].update(edges=terms[0]["axes"][0]["edges"][::-1]),
    "too few codes": axis(3, bands=np.array([0, 1], "i4")),
    "a huge band": axis(3, bands=np.array([0, 1, 2**31 - 1], "i4")),
    "a negative band": axis(3, bands=np.array([0, 1, -2], "i4")),
    "no axis": changed(0, "axes", lambda axes: []),
    "one feature twice": changed(4, "axes", lambda axes: [axes[0]] * 2),
    "too few effects": changed(0, "effects", lambda effects: effects[1:]),
    "an infinite effect": changed(0, "effects", lambda effects: effects + np.inf),
    "two outputs": changed(0, "spread", lambda spread: np.tile(spread, 2)),
    "negative rows": changed(0, "rows", lambda rows: -rows),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_loading_checks_every_table(model, tmp_path, damage):
    model.save(path := tmp_path / "model.sapwood")
    document = read_document(path)
    damage(document["model"]["terms"])
    write_document(path, document)
    with pytest.raises(DamagedModelError):
        sapwood.Predictor(path)


def test_the_commands_describe_the_terms_and_what_bands_cost(tmp_path, monkeypatch, capsys):
    def run(command):
        assert main(command.split()) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    X.with_columns(y=Y).write_csv("t.csv")
    said = run("train t.csv --target y --model additive --set max_bands=3 --set n_pairs=0 --out m.sapwood")
    loaded, facts = sapwood.load("m.sapwood"), json.loads(run("info m.sapwood --json"))
    cost = loaded.banding_["loss"] / loaded.banding_["unbanded_loss"] - 1
    assert facts["banding"] == loaded.banding_ and cost > 0.05
    assert facts["terms"][0] == {"name": "a", "bands": [3], "importance": loaded.terms_["a"].importance}
    for text in (said, run("info m.sapwood")):
        assert "4 curves and 0 pairs" in text and "max_bands=3" in text and f"{cost:.1%} worse" in text
    run("predict m.sapwood t.csv --reasons 1 --out p.csv")
    first = sapwood.read_table("p.csv").row(int(X["a"].arg_max()), named=True)
    assert first["reason_1"].startswith(f"a = {X['a'].max()} (+")
    assert float(first["reason_1"].split("(")[1][:-1]) == pytest.approx(
        loaded.terms_["a"].effects[2], abs=0.006
    )
