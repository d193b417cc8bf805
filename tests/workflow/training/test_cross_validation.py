"""`train(cv=...)`: which rows each fold sees, and the scores against scikit-learn's."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics

import sapwood
from sapwood.workflow import memory
from sapwood.workflow.training import fitting, opening

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

BOOSTING = {"model": "boosting", "set": {"n_estimators": 8, "learning_rate": 0.4, "early_stopping": False}}
STUMPS = {"model": "tree", "set": {"max_depth": 2, "ccp_alpha": 0.0}, "split": "random"}


def table(n=200, seed=0):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, n))
    return pl.DataFrame({"row": np.arange(n), "a": a, "b": b, "y": a + noise})


def classes(n=200, seed=0, above=0.5):
    return table(n, seed).with_columns(
        y=pl.when(pl.col("y") > above).then(pl.lit("bad")).otherwise(pl.lit("ok"))
    )


@pytest.fixture
def fits(monkeypatch):
    """Each fit's `row` column and estimator: first that on all rows, and then the folds'."""
    seen, fit = [], fitting.TrainingRows.fit

    def recording(rows, estimator):
        fit(rows, estimator)
        seen.append((rows.at_hand().X["row"].to_numpy(), estimator))

    monkeypatch.setattr(fitting.TrainingRows, "fit", recording)
    return seen


@pytest.mark.parametrize("count", [2, 3, 7])
def test_each_row_is_predicted_by_the_one_fit_that_lacked_it(fits, count):
    data = classes().with_columns(w=1.0 + pl.col("row") % 3)
    result = sapwood.train(data, "y", cv=count, weight="w", **STUMPS)
    unseen = [np.setdiff1d(data["row"], rows) for rows, _ in fits]
    assert (len(fits), len(unseen[0]), sorted(np.concatenate(unseen))) == (count + 1, 0, list(range(200)))
    for rows, (_, estimator) in zip(unseen[1:], fits[1:], strict=True):
        assert_frame_equal(result.out_of_fold[rows], sapwood.predict(estimator, data[rows]))
        assert (data["y"][rows] == "bad").mean() == pytest.approx((data["y"] == "bad").mean(), abs=0.08)
    is_bad, chances = data["y"] == "bad", result.out_of_fold["probability_bad"]
    assert result.metrics["auc"] == pytest.approx(
        metrics.roc_auc_score(is_bad, chances, sample_weight=data["w"])
    )
    assert (result.to_dict()["cv"], result.to_dict()["held_out_rows"]) == (count, 200)


def test_unequal_groups_are_left_out_one_at_a_time(fits):
    data = table().with_columns(site=np.repeat(list("pqrst"), [120, 60, 10, 6, 4]))
    result = sapwood.train(data, "y", cv=5, group="site", **STUMPS)
    assert sorted(200 - len(rows) for rows, _ in fits) == [0, 4, 6, 10, 60, 120]
    assert result.metrics["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(data["y"], result.out_of_fold)
    )
    with pytest.warns(sapwood.SapwoodWarning, match="too few groups for cv=8.*5 folds"):
        sapwood.train(data, "y", cv=8, group="site", **STUMPS)


def test_origins_roll_forward_after_a_gap(fits):
    data = table()[::-1]
    result = sapwood.train(data, "y", cv=4, time="row", gap=10, **STUMPS)
    assert [rows.max() for rows, _ in fits] == [199, 89, 114, 139, 164]
    assert result.out_of_fold["prediction"].is_null().to_list() == [False] * 100 + [True] * 100
    assert np.array_equal(result.out_of_fold["prediction"][:25], fits[-1][1].predict(data[:25]))


def test_no_row_chooses_its_own_threshold(fits):
    data = classes(300)
    result = sapwood.train(data, "y", cv=3, threshold="recall=0.8", **BOOSTING)
    is_bad, chances = (data["y"] == "bad").to_numpy(), result.out_of_fold["probability_bad"].to_numpy()

    def flags(choosing):
        """By the lowest probability that the goal needs among these rows; the threshold lies just below."""
        needed = np.quantile(-chances[choosing][is_bad[choosing]], 0.8, method="inverted_cdf")
        return chances >= -needed

    assert np.array_equal(chances >= result.model.threshold, flags(np.arange(300)))
    for rows, estimator in fits[1:]:
        assert np.array_equal(chances[rows] >= estimator.threshold, flags(rows)[rows])
    flagged = result.out_of_fold["prediction"] == "bad"
    assert result.metrics["recall"] == pytest.approx(metrics.recall_score(is_bad, flagged))


def test_dropped_rows_are_blank_and_pandas_keeps_its_index(tmp_path):
    data = pd.DataFrame(table().to_dict(as_series=False), index=np.arange(200)[::-1] * 3)
    data["y"] = np.where(data["row"] % 50 == 1, np.nan, data["y"] > 0)
    result = sapwood.train(data, "y", oof=tmp_path / "oof.csv", **STUMPS)
    assert result.out_of_fold.index.equals(data.index)
    assert result.out_of_fold["prediction"].isna().equals(data["y"].isna())
    assert list(result.out_of_fold) == list(sapwood.predict(result.model, data))
    written = pl.read_csv(tmp_path / "oof.csv")
    np.testing.assert_allclose(written[:, -1].to_numpy(), result.out_of_fold.iloc[:, -1])


def test_a_class_that_a_fold_lacks_has_no_probability_there():
    data = classes().with_columns(site=pl.col("row") // 50)
    data = data.with_columns(y=pl.when(pl.col("row") < 5).then(pl.lit("new")).otherwise("y"))
    result = sapwood.train(data, "y", cv=4, group="site", **STUMPS)
    assert result.out_of_fold["probability_new"][:50].sum() == 0 < result.out_of_fold["probability_new"].sum()
    assert "4 folds of whole groups" in result.report().verdict


@pytest.mark.parametrize(
    ("keywords", "metric"),
    [
        ({"query": "k"}, "ndcg_at_10"),
        ({"event": "k", "event_value": 0}, "harrell_c"),
        ({"exposure": "years", "set": BOOSTING["set"] | {"loss": "poisson"}}, "poisson_deviance"),
    ],
)
def test_other_tasks(keywords, metric):
    data = table(300).with_columns(
        y=(pl.col("y") + 3).clip(1).round(),
        k=pl.col("row") % (20 if "query" in keywords else 2),
        years=1.0 + pl.col("row") % 4,
    )
    result = sapwood.train(data, "y", cv=3, **BOOSTING | keywords)
    assert result.beats_baseline
    assert all(metric in fold["metrics"] for fold in result.to_dict()["folds"])
    assert result.out_of_fold.shape == (300, 1)
    assert "by cross-validation" in result.report().verdict


def test_streamed_folds_are_those_of_memory(tmp_path, monkeypatch):
    data = classes().with_columns(site=pl.col("row") % 30)
    for part in range(2):
        data[part * 100 :][:100].write_parquet(tmp_path / f"{part}.parquet")
    keywords = {"cv": 3, "group": "site", "calibrate": True, **BOOSTING}
    held = sapwood.train(tmp_path, "y", **keywords)
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    assert_frame_equal(
        sapwood.train(tmp_path, "y", **keywords).out_of_fold, held.out_of_fold, check_exact=True
    )
    monkeypatch.setattr(opening, "size_of", lambda files: memory.Size(200, 1000, 1e18))
    with pytest.raises(sapwood.SapwoodError, match="cv= holds every row"):
        sapwood.train(tmp_path, "y", **keywords)


def test_streamed_features_get_the_warning_of_codes(tmp_path, monkeypatch):
    table().with_columns(b=pl.when(pl.col("row") % 9 == 0).then(-999).otherwise("b")).write_parquet(
        tmp_path / "t.parquet"
    )
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    with pytest.warns(sapwood.SapwoodWarning, match="-999 recurs in 'b'"):
        sapwood.train(tmp_path, "y", no_score=True, **BOOSTING)


def test_a_checkpoint_resumes_among_the_folds(tmp_path, monkeypatch):
    keywords, fit = {"cv": 3, "checkpoint": tmp_path / "c", **BOOSTING}, fitting.Fitter._fit
    whole = sapwood.train(table(), "y", **keywords)

    def killed(fitter, rows, stage, *rest):
        if stage == "fold 3":
            raise KeyboardInterrupt
        return fit(fitter, rows, stage, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting.Fitter, "_fit", killed)
        sapwood.train(table(), "y", **keywords)
    assert (tmp_path / "c").exists()
    assert_frame_equal(
        sapwood.train(table(), "y", **keywords).out_of_fold, whole.out_of_fold, check_exact=True
    )


@pytest.mark.usefixtures("default_folds")
@pytest.mark.parametrize(
    ("data", "keywords", "folds"),
    [
        (table(300), {}, 5),
        (table(300), {"cv": "holdout"}, None),
        (table(300), {"time": "row"}, 3),
        (table(3000), {}, None),
        (classes(3000), {}, None),
        (classes(3000, above=2.7), {}, 5),
        (table(300).with_columns(year=pl.col("row") // 150), {"time": "year"}, None),
    ],
)
def test_a_table_too_small_for_a_steady_fifth_is_cross_validated(data, keywords, folds):
    result = sapwood.train(data, "y", **STUMPS, **keywords)
    assert (result.to_dict()["cv"], result.out_of_fold is None) == (folds, folds is None)
    assert result.metrics


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        *(({"cv": cv}, "from 2 to 100") for cv in (1, 101, 2.5, True, "five")),
        ({"cv": 3, "no_score": True}, "cannot go with no_score"),
        ({"cv": "holdout", "oof": "o.csv"}, "needs folds"),
        ({"oof": "o.txt2"}, "Cannot write"),
        ({"oof": "mine.csv"}, "not an earlier table of predictions"),
        ({"out": "m.feather"}, "name a .sapwood file"),
    ],
)
def test_refusals(tmp_path, monkeypatch, keywords, message):
    monkeypatch.chdir(tmp_path)
    table().write_csv("mine.csv")
    with pytest.raises(sapwood.SettingError, match=message):
        sapwood.train(table(), "y", **keywords)


@pytest.mark.parametrize("data", [table(), classes()])
def test_a_segment_of_all_the_rows_has_the_overall_errors(data):
    result = sapwood.train(data.with_columns(one=pl.lit("all")), "y", cv=3, by="one", ignore="one", **STUMPS)
    assert result.segments["one"]["all"]["standard_errors"] == pytest.approx(result.standard_errors)
