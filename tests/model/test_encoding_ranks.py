"""Nothing that leaves the process lets a target be worked out from a category's encoding."""

import io
import re

import numpy as np
import onnx
import pytest

import sapwood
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
