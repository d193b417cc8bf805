import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from sapwood import load


def test_scores_match_scikit_learn_and_the_baseline_is_trainings(sapwood, train, sales):
    sales.head(150).write_csv("old.csv")
    new = sales.tail(50)
    new.write_parquet("new.parquet")
    train("old.csv --target price --ignore sold --weight size")
    result = sapwood("evaluate m.sapwood new.parquet --json").json()

    def rmse(predictions):
        return metrics.root_mean_squared_error(new["price"], predictions, sample_weight=new["size"])

    mean = np.average(sales["price"][:150], weights=sales["size"][:150])
    assert result["rows"] == 50
    assert result["metrics"]["rmse"] == pytest.approx(rmse(load("m.sapwood").predict(new)))
    assert result["baseline"]["rmse"] == pytest.approx(rmse(np.full(50, mean)))


@pytest.mark.parametrize("labels", [("no", "yes"), ("007", "12"), (False, True), (0, 5)])
def test_labels_of_any_type_are_matched(sapwood, train, sales, labels):
    sales.with_columns(pl.col("sold").replace_strict(["no", "yes"], labels)).write_csv("t.csv")
    train("t.csv --target sold")
    assert sapwood("evaluate m.sapwood t.csv --json").json()["metrics"]["accuracy"] > 0.95


def test_unknown_classes_count_as_wrong(sapwood, train, sales):
    train("sales.csv --target sold")
    sales.with_columns(pl.col("sold").replace("yes", "YES")).write_csv("t.csv")
    as_trained = sapwood("evaluate m.sapwood sales.csv --json").json()["metrics"]
    assert sapwood("evaluate m.sapwood t.csv --json").json()["metrics"] == as_trained
    sales.with_columns(pl.col("sold").replace("yes", "maybe")).write_csv("t.csv")
    result = sapwood("evaluate m.sapwood t.csv --json")
    assert "'maybe'" in result.err
    assert result.json()["metrics"]["accuracy"] <= (sales["sold"] == "no").mean() + 1e-9
    assert "the model's classes are" in sapwood("evaluate m.sapwood t.csv --target city", status=1).err
