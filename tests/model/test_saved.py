"""Models saved by every release still open and answer as they did. `keep_saved.py` adds new ones."""

import json

import numpy as np
import pytest

import sapwood
from tests.model.keep_saved import ESTIMATORS, FOLDER, answer


@pytest.mark.parametrize("name", [*ESTIMATORS, "Forecaster"])
def test_every_estimator_has_a_saved_model(name):
    assert any(FOLDER.glob(f"{name}-*.sapwood")), f"run: python -m tests.model.keep_saved {name}"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.sapwood")), ids=lambda path: path.stem)
def test_a_saved_model_answers_as_it_did(path):
    name = path.name.partition("-")[0]
    is_neural = "Transformer" in name or name == "Autoencoder"
    if is_neural:
        pytest.importorskip("torch")
    model, kept = sapwood.load(path), json.loads(path.with_suffix(".json").read_text())
    assert type(model).__name__ == name
    assert kept["answers"]
    tolerance = 1e-4 if is_neural else 1e-12  # float32 sums depend on the processor
    for method, expected in kept["answers"].items():
        found = answer(path, method, kept["rows"])
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
        else:
            assert found.tolist() == expected
