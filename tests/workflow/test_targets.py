import warnings

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.files import reading
from sapwood.workflow.sentinels import extremes_of, refuse_sentinel
from sapwood.workflow.targets import infer_task, warn_of_sentinels
from sapwood.workflow.training import opening

QUICK = {"n_estimators": 20, "learning_rate": 0.5, "early_stopping": False, "min_samples_leaf": 2}

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.LeakageWarning", "ignore::sapwood.SchemaWarning")


@pytest.fixture(params=["in memory", "streamed"])
def train(request, tmp_path, monkeypatch):
    """Train on t.csv, in which x gives away which of the cells the target holds."""
    monkeypatch.chdir(tmp_path)
    if request.param == "streamed":
        monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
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


@pytest.mark.filterwarnings("ignore:The number -1 recurs")
def test_minus_one_among_positive_amounts_stops_training_but_not_among_floors(train):
    with pytest.raises(sapwood.DataError, match="'y' is -1 in 10 rows"):
        train(["-1", *(f"{2.5 + 9 * n}" for n in range(11))])
    assert train(["-1", *map(str, range(1, 12))]).to_dict()["rows"] == 120


@pytest.mark.filterwarnings("ignore:The number -200 recurs")
def test_a_sentinel_stops_training_and_the_advice_drops_or_keeps_it(train):
    cells = ["-200", *(f"{3 + n / 2}" for n in range(11))]
    with pytest.raises(sapwood.DataError, match=r"'y' is -200 in 10 rows.*\(3 to 8\).* missing='-200'"):
        train(cells)
    with pytest.warns(sapwood.SapwoodWarning, match=r"Dropped 10 rows .* missing \('-200'\)\."):
        result = train(cells, missing="-200")
    assert result.to_dict()["rows"] == 110
    with pytest.raises(sapwood.DataError, match="'y' is -200 in 10 rows"):
        sapwood.evaluate(result.model, "t.csv", missing="NA")
    assert sapwood.evaluate(train(cells, missing="").model, "t.csv").to_dict()["rows"] == 120


def is_refused(values, task="regression"):
    parts = [extremes_of(pl.Series(part)) for part in np.array_split(np.asarray(values), 3)]
    try:
        refuse_sentinel("y", parts, len(values), task, None)
    except sapwood.DataError:
        return True
    return False


@pytest.mark.parametrize(
    ("values", "markers", "task"),
    [
        (np.linspace(-30, 40, 99), [-999], "regression"),
        (np.linspace(-30, 40, 99, dtype="f4"), np.array([-99.9] * 5, "f4"), "regression"),
        (np.linspace(3e4, 9e4, 99), [-999, -998], "regression"),
        (np.linspace(3e4, 9e4, 99), [-1] * 5, "regression"),
        (np.linspace(-30, 40, 99), [-9999, 9999] * 3, "regression"),
        (np.linspace(0, 600, 999), [999] * 40, "regression"),
        (np.linspace(0, 1, 99), [9.96921e36], "regression"),
        (np.arange(30), [99] * 5, "regression"),
        (np.arange(30), [-999] * 60, "regression"),
        (np.arange(40) % 2, [-999] * 5, "classification"),
    ],
)
def test_a_code_beyond_the_other_values_is_refused(values, markers, task):
    assert is_refused(np.append(values, markers), task)


def test_honest_targets_are_not_refused():
    random = np.random.default_rng(0)
    for n_rows in (30, 100, 1000) * 4:
        normal, is_rare = random.normal(size=n_rows), random.random(n_rows) < 0.1
        for scale in (3, 30, 300, 3000):
            assert not is_refused((scale * normal).round())
            assert not is_refused((scale * np.exp(2 * normal)).round().clip(max=9999))
        assert not is_refused(np.where(is_rare, 1e6, 1000 * np.exp(normal)))  # a policy's limit
        assert not is_refused(np.where(is_rare, -1, normal / 50))  # defaults among returns
        assert not is_refused(np.where(normal < 0, -50, 45 + normal))  # lost stakes
        assert not is_refused(np.where(is_rare, 0, 1000 + normal))
        assert not is_refused(random.choice([9.99, 19, 49, 50, 999], n_rows))
        assert not is_refused(random.choice([-1, 0, 1, 99], n_rows), "classification")


@pytest.mark.filterwarnings("ignore:The 4 whole numbers", "ignore:The model is no better")
@pytest.mark.parametrize(
    ("keywords", "task"),
    [
        ({"set": {"loss": "poisson"}}, "regression"),
        ({"set": {"target_transform": None}}, "regression"),
        ({"set": {"loss": "log_loss"}}, "classification"),
        ({"metric": "neg_mean_absolute_error"}, "regression"),
        ({"metric": "neg_mean_poisson_deviance", "set": {"loss": "tweedie"}}, "regression"),
        ({"metric": "accuracy"}, "classification"),
        ({"offset": "years"}, "regression"),
        ({"exposure": "years", "set": {"loss": "poisson"}}, "regression"),
        ({"model": "forest", "set": {"criterion": "poisson"}}, "regression"),
    ],
)
def test_a_setting_of_regression_alone_settles_the_task(keywords, task):
    table = {"age": np.arange(80) % 8, "years": 1 + np.arange(80) % 3, "claims": np.arange(80) % 4}
    keywords = {"model": "boosting", **keywords, "set": {"n_estimators": 2, **keywords.get("set", {})}}
    assert sapwood.train(table, "claims", no_score=True, **keywords).to_dict()["task"] == task


@pytest.mark.parametrize(
    "labels",
    [["red,big", "big, red", "red"], ["a|b|c", "c|b|a", "a|c"], ["['a', 'b']", "['b', 'a']", "['b']"]],
)
def test_tags_in_any_order_are_refused(labels):
    with pytest.raises(sapwood.DataError, match="several labels a row"):
        infer_task(pl.Series(labels), 100)


def test_tags_in_one_order_get_a_warning_and_other_lists_none():
    with pytest.warns(sapwood.SapwoodWarning, match="several labels a row"):
        infer_task(pl.Series(["a", "a;b", "a;c", "b;c"]), 100)
    with warnings.catch_warnings(action="error"):
        for labels in (["EUR/USD", "USD/EUR"], ["Paris, TX", "Paris, FR", "Paris"], ["good", "very good"]):
            assert infer_task(pl.Series(labels), 100) == "classification"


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
