"""`sapwood info` describes any saved model."""

from pathlib import Path

import numpy as np
import pytest

import sapwood as library
from tests.model.keep_saved import FOLDER


def test_it_repeats_what_train_reported(sapwood, train, sales):
    trained = train("sales.csv --target sold --json").json()
    model = library.load("m.sapwood")
    model.save("m.sapwood", metadata={"run": "a\x1b[2J", "folds": [1, 2]})
    facts = sapwood("info m.sapwood --json").json()
    for key in ("target", "task", "classes", "columns", "set_aside", "held_out_rows"):
        assert facts[key] == trained[key]
    for key in ("metrics", "standard_errors", "baseline"):
        assert facts[key] == trained[key] != {}
    assert (facts["bytes"], facts["trees"]) == (Path("m.sapwood").stat().st_size, model.n_estimators_)
    assert (facts["version"], facts["metadata"]["folds"]) == (library.__version__, [1, 2])
    text = sapwood("info m.sapwood").out
    assert all(words in text for words in ("Target 'sold'", "city", "Accuracy", "[1, 2]", "20 trees"))
    assert "\x1b" not in text


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.sapwood")), ids=lambda path: path.stem)
def test_it_describes_every_released_model(sapwood, path):
    name = path.name.partition("-")[0]
    facts = sapwood("info --json", str(path)).json()
    tasks = {
        "Classifier": "classification",
        "Regressor": "regression",
        "Ranker": "ranking",
        "Survival": "survival",
        "Forecaster": "forecasting",
    }
    task = next((task for ending, task in tasks.items() if name.endswith(ending)), None)
    assert (facts["estimator"], facts["task"]) == (name, task)
    has_no_trees = any(kind in name for kind in ("Transformer", "Autoencoder", "Forecaster", "Additive"))
    assert (facts["trees"] is None) == has_no_trees
    assert sapwood("info", str(path)).out.startswith(f"{name}, saved by Sapwood {facts['version']}")


def test_several_targets(sapwood):
    library.DecisionTreeClassifier().fit(np.eye(2), [["a", "c"], ["b", "d"]]).save("m.sapwood")
    assert sapwood("info m.sapwood --json").json()["classes"] == [["a", "b"], ["c", "d"]]
    assert "2 targets: classification" in sapwood("info m.sapwood").out


def test_a_file_that_is_no_model_is_refused(sapwood, sales):
    assert "not a Sapwood model" in sapwood("info sales.csv", status=1).err


def test_a_new_threshold_leaves_only_the_scores_that_still_hold(sapwood, tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    trained = library.train({"x": x, "y": x > 1}, "y", model=library.DecisionTreeClassifier(max_depth=2))
    trained.model.threshold = 0.05
    trained.model.save(path := tmp_path / "m.sapwood")
    ranking = {name: trained.metrics[name] for name in ("auc", "average_precision", "ks", "lift")}
    assert sapwood("info --json", str(path)).json()["metrics"] == ranking
    assert "AUC" in sapwood("info", str(path)).out
