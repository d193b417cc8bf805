import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sapwood
from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.data.gaps import read_gap
from sapwood.data.source import MemorySource
from sapwood.data.split import Holdout, fold_ids_by_row, split_by, split_of
from sapwood.learn.encoders.target import fit_target_encoder, with_target_encodings
from sapwood.table.frames import as_column

values = st.lists(st.integers(0, 30), min_size=2, max_size=200).filter(lambda own: len(set(own)) > 1)


@given(values, st.integers(0, 99))
def test_no_group_is_on_both_sides(groups, seed):
    groups = np.array(groups)
    split = split_by(as_column(groups, "g"), None, None, seed)
    assert split.holdout(0.2)
    for fold in [split.holdout(0.2), *split.folds(5)]:
        assert not set(groups[fold.trains(split.fold_ids)]) & set(groups[fold.validates(split.fold_ids)])


@given(values)
def test_by_time_all_training_comes_before_all_validation(times):
    times = np.array(times)
    split = split_by(None, as_column(times, "t"), None, 0)
    assert times[split.holdout(0.2).validates(split.fold_ids)].max() == times.max()
    for fold in [split.holdout(0.2), *split.folds(5)]:
        assert times[fold.trains(split.fold_ids)].max() < times[fold.validates(split.fold_ids)].min()


def visits(span):
    """Rows of 60 groups, each of which lasts for about `span` of 200 days."""
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 60, 600)
    days = rng.integers(0, 201 - span, 60)[groups] + rng.integers(0, span, 600)
    X = pd.DataFrame({"who": groups, "day": np.datetime64("2024-01-01") + days, "x": rng.normal(size=600)})
    return X.assign(y=X["x"] + rng.normal(size=600)), groups, days


@pytest.mark.parametrize("span", [10, 200])
@pytest.mark.parametrize("gap", [None, 7, "168h", "1 Week", np.timedelta64(7, "D"), pd.Timedelta(days=7)])
def test_validation_groups_are_new_and_come_after_the_gap(span, gap):
    X, groups, days = visits(span)
    split = split_by(as_column(groups, "g"), as_column(X["day"], "t"), read_gap(gap, "day"), 0)
    assert len(split.folds(5)) >= 4
    assert Holdout().trains(split.fold_ids).all()
    for fold in [split.holdout(0.2), *split.folds(5)]:
        trains, validates = fold.trains(split.fold_ids), fold.validates(split.fold_ids)
        assert not set(groups[trains]) & set(groups[validates])
        assert days[trains].max() + (0 if gap is None else 7) < days[validates].min()


def test_a_gap_leaves_out_exactly_that_much_time():
    split = split_by(None, as_column(np.arange(100) + 2**60, "t"), read_gap(7, "t"), 0)
    fold = split.holdout(0.2)
    assert np.flatnonzero(fold.validates(split.fold_ids)).tolist() == list(range(80, 100))
    assert np.flatnonzero(fold.trains(split.fold_ids)).tolist() == list(range(73))


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")
@pytest.mark.parametrize("span", [10, 200])
def test_streaming_splits_by_groups_and_time_as_memory_does(span, tmp_path, monkeypatch):
    table = visits(span)[0].assign(shop=list("abcd") * 150)
    for part in range(3):
        table[200 * part : 200 * part + 200].to_parquet(tmp_path / f"{part}.parquet")
    settings = {"n_estimators": 20, "early_stopping": True, "tree_shape": "best_first", "learning_rate": 0.3}
    keywords = {
        "model": "boosting",
        "group": "who",
        "time": "day",
        "gap": "5d",
        "metric": "neg_mean_absolute_error",
    }
    in_memory = sapwood.train(tmp_path, "y", set=settings, **keywords)
    monkeypatch.setattr("sapwood.workflow.training.opening.STREAMED_CELLS", 0)
    streamed = sapwood.train(tmp_path, "y", set=settings, **keywords)
    assert streamed.metrics == in_memory.metrics
    assert np.array_equal(streamed.model.predict(table), in_memory.model.predict(table))
    assert len(streamed.model.history_["validation"]) == 2


@pytest.mark.parametrize(
    "model",
    [sapwood.DecisionTreeRegressor(ccp_alpha="cv", max_depth=3), sapwood.AutoRegressor(time_limit=0.5)],
    ids=["tree", "auto"],
)
def test_other_models_take_groups_time_and_a_gap(model):
    table = visits(10)[0]
    model.fit(table[["x", "day"]], table["y"], groups=table["who"], time="day", gap=3)
    assert model.score(table, table["y"]) > 0.2


def test_each_class_of_a_sorted_table_has_its_share():
    classes = np.repeat([0, 1, 2], [1000, 100, 1])
    held = Holdout(0, 40).validates(fold_ids_by_row(len(classes), 3, classes))
    assert np.abs(np.bincount(classes[held], minlength=3) - [200, 20, 0]).max() <= 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"groups": [1] * 100}, "same group"),
        ({"groups": [1, 2]}, "100 rows, but groups has 2"),
        ({"groups": [None, 1, 2, 3] * 25}, "missing in 25 rows"),
        ({"groups": "shops"}, "did you mean 'shop'"),
        ({"time": "shop"}, "holds text"),
        ({"time": "x", "gap": 1e9}, "shorter gap"),
        ({"time": "x", "gap": "7d"}, "same units"),
        ({"groups": "shop", "gap": 1}, "needs time"),
    ],
)
@pytest.mark.parametrize("kind", [sapwood.GradientBoostingRegressor, sapwood.AutoRegressor])
def test_unusable_splits_are_refused(kind, given, message):
    X = pd.DataFrame({"x": np.arange(100.0), "shop": ["a", "b"] * 50})
    with pytest.raises(sapwood.SapwoodError, match=message):
        kind().fit(X, np.sin(X["x"]), **given)


@pytest.mark.parametrize("split", ["rows", "groups", "time"])
def test_no_statistic_depends_on_its_own_rows_target(split):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.choice(list("abcdefgh"), 400), "t": rng.random(400)})
    y = np.append([0.0, 1.0], rng.random(398))
    order = {"rows": {}, "groups": {"groups": np.arange(400) % 40}, "time": {"time": "t"}}[split]

    def statistics(y):
        dataset = make_dataset(X, y, None, DatasetOptions(False))
        source = MemorySource(dataset, *split_of(dataset, 0, X, **order))
        lookups = fit_target_encoder(
            source, with_target_encodings(dataset.schema, [0], dataset.targets), Holdout(0, 40), 0
        )
        return np.nan_to_num(source.reduce(lambda batch: lookups.encoded(batch).block()[2], None))

    before = statistics(y)
    for row in range(2, 60):
        after = statistics(np.where(np.arange(400) == row, 1 - y[row], y))
        assert after[row] == before[row]
        if split == "groups":
            assert np.array_equal(after[row % 40 :: 40], before[row % 40 :: 40])
        if split == "time":
            assert np.array_equal(after[X["t"] <= X["t"][row]], before[X["t"] <= X["t"][row]])
    assert np.ptp(before) > 0.05


@pytest.mark.parametrize("n_groups", [5, 8, 10, 40])
def test_equal_groups_are_encoded_from_other_groups(n_groups):
    X, groups = pd.DataFrame({"kind": ["a", "b", "c"] * 80}), np.arange(240) // (240 // n_groups)
    dataset = make_dataset(X, np.arange(240.0) % 3, None, DatasetOptions(classify=False))
    source = MemorySource(dataset, *split_of(dataset, 0, X, groups))
    schema = with_target_encodings(dataset.schema, [0], dataset.targets)
    encodings = fit_target_encoder(source, schema, Holdout(), 0).encoded(source.batch()).block()[1]
    np.testing.assert_allclose(encodings, dataset.y[:, 0], atol=0.2)
