"""Nothing that leaves the process lets a target be worked out from a category's encoding."""

import io
import re

import numpy as np
import onnx
import polars as pl
import pytest

import sapwood
from sapwood.export.check import check_onnx, check_sql
from sapwood.export.sql.query import dialect_named
from sapwood.model.file.container import read_document


@pytest.fixture(scope="module", params=["GradientBoostingRegressor", "AutoRegressor"])
def fitted(request):
    """People who stand in several rows, with a noise of their own, and twenty who stand in one."""
    random = np.random.default_rng(0)
    who = np.append(np.arange(40, 60), random.integers(40, size=500))
    salary = random.normal(6e4, 9e3, 60)[who] + random.normal(size=520) * np.where(who % 2, 3000, 30)
    X = {"name": [f"person {at}" for at in who]}
    return getattr(sapwood, request.param)(random_state=0).fit(X, salary), X, salary


def floats_in(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in floats_in(item)]
    return np.ravel(value).tolist() if np.asarray(value).dtype.kind == "f" else []


def test_no_file_or_export_holds_an_encoding_or_a_threshold_between_two(fitted, tmp_path):
    model, X, salary = fitted
    inner, intervals = model.model_, model.model_.intervals
    features = [*inner.schema.features, *intervals.encodings]
    encoded = [at for at, own in enumerate(inner.schema.features) if own.operation == "target"]
    thresholds = inner.ensemble.nodes.threshold[np.isin(inner.ensemble.nodes.feature, encoded)]
    secrets = np.concatenate([thresholds, *(own.table[:-2] for own in features if own.operation == "target")])
    assert len(thresholds) and any(own.operation == "target" for own in intervals.encodings)
    own_rows = salary[np.equal(X["name"], X["name"][-1])]
    assert np.isclose(secrets, (own_rows.sum() + 10 * salary.mean()) / (len(own_rows) + 10), rtol=0.02).any()

    model.save(tmp_path / "m.sapwood")
    model.to_onnx(tmp_path / "m.onnx", interval=0.8)
    graph = onnx.load(tmp_path / "m.onnx").graph
    tensors = [*graph.initializer, *(own.t for node in graph.node for own in node.attribute if own.t.dims)]
    held = {
        "file": floats_in(read_document(tmp_path / "m.sapwood")),
        "onnx": floats_in([onnx.numpy_helper.to_array(tensor) for tensor in tensors]),
        "sql": list(map(float, re.findall(r"\d+\.\d+(?:e[+-]?\d+)?", model.to_sql(interval=0.8)))),
        "nodes": model.to_frame()["threshold"].drop_nulls(),
    }
    # The overall mean is no secret, and is the encoding of a category that a fold lacks.
    secrets = np.setdiff1d(secrets, [np.inf, *(own.table[-1] for own in features if own.table is not None)])
    for form, numbers in held.items():
        assert len(numbers) and not np.isin(secrets, numbers).any(), form


def test_a_person_in_one_row_is_predicted_as_a_stranger_is(fitted):
    model, X, salary = fitted
    with pytest.warns(sapwood.UnseenCategoryWarning):
        stranger = model.predict_one({"name": "a stranger"})
    predictions = model.predict(X)
    assert (predictions[:20] == stranger).all()
    assert np.ptp(model.predict_interval(X, 0.8)[:20], axis=0).max() == 0
    assert np.corrcoef(predictions[20:], salary[20:])[0, 1] > 0.9


def test_ranks_give_the_same_bits_and_stay_as_they_are(fitted):
    model, X, _ = fitted
    rows, opened = {"name": [*X["name"], None, "a stranger"]}, model
    for _ in range(2):
        opened.save(file := io.BytesIO())
        opened = sapwood.load(io.BytesIO(file.getvalue()))
        assert np.array_equal(opened.predict(rows), model.predict(rows))
        assert np.array_equal(opened.predict_interval(rows, 0.8), model.predict_interval(rows, 0.8))
        assert opened.to_sql(interval=0.8) == model.to_sql(interval=0.8)


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
def test_extra_trees_in_auto_do_not_single_out_a_person(tmp_path):
    random = np.random.default_rng(2)
    who = np.append(np.arange(10, 16), random.integers(10, size=150))
    X = pl.DataFrame({"name": [f"person {at}" for at in who], "age": random.normal(size=156)})
    salary = random.normal(6e4, 9e3, 16)[who] + random.normal(0, 500, 156)
    fitted = sapwood.AutoRegressor(random_state=0).fit(X, salary)
    assert any(entry.weight for entry in fitted.leaderboard_ if entry.name == "Extra trees")
    fitted.save(path := tmp_path / "m.sapwood")
    model, predictions = sapwood.load(path), fitted.predict(X)
    assert np.array_equal(predictions[:6], model.predict(X[:6].with_columns(name=pl.lit("a stranger"))))
    assert np.corrcoef(predictions[6:], salary[6:])[0, 1] > 0.99
    assert [model.predict_one(row) for row in X[:9].to_dicts()] == predictions[:9].tolist()
    assert check_sql(model.model_, X, dialect_named("sqlite")).holds
    model.to_onnx(tmp_path / "m.onnx")
    assert check_onnx(model.model_, X, (tmp_path / "m.onnx").read_bytes()).holds


def test_sets_of_categories_do_not_single_out_a_person():
    random = np.random.default_rng(0)
    who = np.append(np.arange(40, 60), random.integers(40, size=500))
    X, salary = {"name": [f"person {at}" for at in who]}, random.normal(6e4, 9e3, 60)[who]
    predictions = (
        sapwood.GradientBoostingRegressor(loss="absolute_error", random_state=0).fit(X, salary).predict(X)
    )
    assert np.ptp(predictions[:20]) == 0
    assert np.corrcoef(predictions[20:], salary[20:])[0, 1] > 0.9
