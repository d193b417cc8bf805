import warnings

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.files import reading
from sapwood.workflow.targets import infer_task, warn_of_sentinels
from sapwood.workflow.training import fitting

QUICK = {"n_estimators": 20, "learning_rate": 0.5, "early_stopping": False, "min_samples_leaf": 2}

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.LeakageWarning", "ignore::sapwood.SchemaWarning")


@pytest.fixture(params=["in memory", "streamed"])
def train(request, tmp_path, monkeypatch):
    """Train on t.csv, in which x gives away which of the cells the target holds."""
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(fitting, "STREAMED_CELLS", 0)
        monkeypatch.setattr(reading, "BLOCK_BYTES", 2**9)

    def run(cells, **keywords):
        rows = [f"{n % len(cells) + n / 1000},{cells[n % len(cells)]}" for n in range(120)]
        (tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
        return sapwood.train("t.csv", target="y", model="boosting", set=QUICK, **keywords)

    return run


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["3.1", "3.10", "3.2"], None),
        (["1e3", "1000", "5"], None),
        (["5%", "5", "7%"], None),
        (["2024-01-01", "2024-02-01"], None),
        (["1:30:00", "2:00:00"], None),
        (["1", "2", "3", "4", "other"], None),
        (["0.00", "1.00"], [0, 1]),
        (["1", "1.0", "2"], [1, 2]),
        (["TRUE", "False", "true"], [False, True]),
    ],
)
def test_class_labels_stay_as_written_unless_integers_or_booleans(train, cells, classes):
    model = train(cells, task="classification").model
    assert repr(model.classes_.tolist()) == repr(classes or sorted(cells))
    assert sapwood.evaluate(model, "t.csv").metrics["accuracy"] == 1


def test_durations_are_learned_and_scored_in_seconds(train):
    with pytest.warns(sapwood.SapwoodWarning, match="in seconds"):
        result = train(["0:00:30", "1:00:00", "26:00:01"], out="m.sapwood")
    assert result.model.predict({"x": [0.05, 1.05, 2.05]}) == pytest.approx([30, 3600, 93601], abs=1)
    assert sapwood.evaluate("m.sapwood", "t.csv").metrics["mae"] < 1
    assert sapwood.evaluate("m.sapwood", sapwood.read_table("t.csv").to_pandas()).metrics["mae"] < 1


def test_a_dropped_marker_is_named_and_the_advice_keeps_it(train):
    with pytest.warns(sapwood.SapwoodWarning, match=r"40 rows .* missing \('N/A'\).* pass missing=''"):
        assert train(["pass", "N/A", "fail"]).model.classes_.tolist() == ["fail", "pass"]
    model = train(["pass", "N/A", "fail"], missing="").model
    assert model.classes_.tolist() == ["N/A", "fail", "pass"]
    assert sapwood.evaluate(model, "t.csv").to_dict()["rows"] == 120


def test_a_sentinel_is_named_and_the_advice_drops_it(train):
    cells = ["-200", *(f"{3 + n / 2}" for n in range(11))]
    with pytest.warns(sapwood.SapwoodWarning, match="-200 recurs in 'y'.* pass missing='-200'"):
        train(cells)
    with pytest.warns(sapwood.SapwoodWarning, match=r"Dropped 10 rows .* missing \('-200'\)\."):
        assert train(cells, missing="-200").to_dict()["rows"] == 110


@pytest.mark.parametrize(
    ("values", "repeated", "is_sentinel"),
    [
        (np.linspace(600, 1800, 50), -200, True),
        (np.linspace(-30, 40, 50), -999, True),
        (np.arange(18, 90), 999, True),
        (np.arange(1, 500), -1, True),
        (np.linspace(1000, 1500, 50), 0, False),  # many zeros
        (np.arange(0, 50), -1, False),  # the next step of a scale
        (np.linspace(0, 99, 50), 100, False),  # a cap
        (np.array([1, 2, 3] * 20), 100, False),  # a few fixed prices
        (np.array([]), 5, False),
    ],
)
def test_what_counts_as_a_sentinel(values, repeated, is_sentinel):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warn_of_sentinels([pl.Series("^x$", [*values.tolist(), None, *[repeated] * 5], pl.Float64)])
    assert [f"{repeated} recurs" in str(own.message) for own in caught] == [True] * is_sentinel


@pytest.mark.filterwarnings("ignore:The 3 whole numbers")
@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0, 1, 1], "classification"),
        ([0.0, 2.0, 5.0] * 10, "classification"),
        ([True, False], "classification"),
        ([0.5, 1.5] * 10, "regression"),
        ([120, 340, 560, 200], "regression"),
        (list(range(11)) * 20, "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert infer_task(pl.Series(values).unique(), len(values)) == task


def test_free_text_is_not_taken_for_classes():
    with pytest.raises(sapwood.DataError, match="50 different values"):
        infer_task(pl.Series([f"note {n}" for n in range(50)]), 50)
