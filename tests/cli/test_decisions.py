import io
import sqlite3

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import sapwood as library
from sapwood.workflow.training.decisions import DecisionOptions


@pytest.fixture
def churn(tmp_path):
    random = np.random.default_rng(0)
    calls = random.normal(size=6000).round(3)
    status = np.where(calls + random.normal(size=6000) > 1.6, "churned", "stayed")
    table = pl.DataFrame({"calls": calls, "shop": np.arange(6000) // 60, "status": status})
    table.write_csv(tmp_path / "churn.csv")
    return table


def flagged(sapwood, flags=""):
    written = pl.read_csv(io.StringIO(sapwood(f"predict m.sapwood churn.csv {flags}").out))
    return (written["prediction"] == "churned").to_numpy(), written["probability_churned"].to_numpy()


def test_a_threshold_travels_and_can_be_overridden(sapwood, train, churn):
    printed = train("churn.csv --target status --threshold 0.2").out
    assert "Positive class 'churned', predicted from a probability of 0.2" in printed
    assert sapwood("info m.sapwood --json").json()["threshold"] == 0.2
    flags, chances = flagged(sapwood)
    np.testing.assert_array_equal(flags, chances >= 0.2)
    np.testing.assert_array_equal(flagged(sapwood, "--threshold 0.05")[0], chances >= 0.05)
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (calls, shop)")
    database.executemany("INSERT INTO t VALUES (?, ?)", churn.drop("status").rows())
    query = sapwood("export m.sapwood --to sql --dialect sqlite --table t").out
    np.testing.assert_array_equal([row[0] == "churned" for row in database.execute(query)], flags)
    database.close()


@pytest.mark.parametrize("positive", ["churned", "stayed"])
def test_the_scores_match_scikit_learns(sapwood, train, churn, positive):
    train("churn.csv --target status --no-score")
    line = f"evaluate m.sapwood churn.csv --json --weight shop --positive {positive} --threshold 0.3"
    found = sapwood(f"{line} --gain 9 --cost 2").json()
    churn = churn.filter(pl.col("shop") > 0)
    weight, y = churn["shop"].to_numpy(), (churn["status"] == positive).to_numpy()
    chances = library.load("m.sapwood").predict_proba(churn.drop("status"))[:, int(positive == "stayed")]
    flags, by = chances >= 0.3, {"sample_weight": weight}
    rest, alarms, misses, hits = metrics.confusion_matrix(y, flags, **by).ravel()
    expected = {
        "accuracy": metrics.accuracy_score(y, flags, **by),
        "precision": metrics.precision_score(y, flags, **by),
        "recall": metrics.recall_score(y, flags, **by),
        "f1": metrics.f1_score(y, flags, **by),
        "auc": metrics.roc_auc_score(y, chances, **by),
        "average_precision": metrics.average_precision_score(y, chances, **by),
        "brier": metrics.brier_score_loss(y, chances, **by),
        "ks": stats.ks_2samp(*(chances[own].repeat(weight[own]) for own in (y, ~y))).statistic,
        "profit": 9 * hits - 2 * alarms,
    }
    assert {name: found["metrics"][name] for name in expected} == pytest.approx(expected)
    assert list(found["confusion"].values()) == [rest, alarms, misses, hits]
    assert (found["positive"], found["baseline"]["precision"]) == (
        positive,
        pytest.approx(np.average(y, weights=weight)),
    )
    ranked = y.repeat(weight)[np.argsort(-chances.repeat(weight), kind="stable")]
    recalls = ranked.reshape(10, -1).sum(axis=1).cumsum() / ranked.sum()
    np.testing.assert_allclose([own["recall"] for own in found["gains"]], recalls, atol=0.005)
    assert found["metrics"]["lift"] == pytest.approx(10 * found["gains"][0]["recall"])


@pytest.mark.parametrize("split", ["", "--group shop", "--time shop"])
def test_a_goal_is_met_on_rows_that_are_not_scored(train, churn, monkeypatch, split):
    tuned_on, tune = [], DecisionOptions.learned

    def watched(options, model, scores, labels):
        target = tune(options, model, scores, labels)
        predicted = target.predicted_codes(model.probabilities_from(scores))
        tuned_on.append((len(labels), metrics.recall_score(labels.y, predicted, pos_label=target.positive)))
        return target

    monkeypatch.setattr(DecisionOptions, "learned", watched)
    plain = train(f"churn.csv --target status --json {split}").json()
    found = train(f"churn.csv --target status --json --threshold recall=0.8 {split}").json()
    [(n_rows, recall)] = tuned_on
    assert (
        n_rows + found["held_out_rows"] == plain["held_out_rows"]
        and 0.4 < n_rows / plain["held_out_rows"] < 0.6
    )
    assert 0.8 <= recall < 0.9 and found["metrics"]["recall"] > 0.6 > plain["metrics"]["recall"]
    assert library.load("m.sapwood").threshold == found["threshold"] < 0.5


def test_money_chooses_the_threshold_and_stays_with_the_model(sapwood, train, churn):
    train("churn.csv --target status --gain 90 --cost 10 --calibrate --set class_weight=balanced")
    tuned = sapwood("evaluate m.sapwood churn.csv --json").json()
    fixed = sapwood("evaluate m.sapwood churn.csv --json --threshold 0.5").json()
    assert tuned["metrics"]["profit"] > max(fixed["metrics"]["profit"], tuned["baseline"]["profit"])
    assert tuned["calibrated"] and flagged(sapwood)[1].mean() == pytest.approx(0.13, abs=0.03)


def test_evaluate_leaves_the_users_model_as_it_is(churn):
    model = library.train(churn, "status", model="tree", pos_label="stayed", no_score=True).model
    assert library.evaluate(model, churn, pos_label="churned", threshold=0).metrics["recall"] == 1
    assert (model.pos_label_, model.threshold) == ("stayed", 0.5)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target status --positive left", "'churned' or 'stayed', not 'left'"),
        ("--target status --threshold 20", "from 0 to 1"),
        ("--target status --threshold best", "'f1', 'recall=0.8'"),
        ("--target status --gain 90", "give the cost"),
        ("--target status --threshold f1 --no-score", "leave out --no-score"),
        ("--target calls --threshold 0.2", "two classes, but 'calls' is a number"),
        ("--target shop --task classification --positive 1", "two classes, but 'shop' has 100"),
    ],
)
def test_wrong_flags_name_their_cause(train, churn, tmp_path, flags, cause):
    assert cause in train(f"churn.csv {flags}", status=1).err
    assert not (tmp_path / "m.sapwood").exists()


def test_a_constraints_direction_is_stated_in_words(train, churn):
    line = "churn.csv --target status --set monotonic_cst={'calls':1}"
    assert "--positive" in train(line, status=1).err
    assert (
        "The probability of 'churned' can only rise with 'calls'" in train(f"{line} --positive churned").out
    )
