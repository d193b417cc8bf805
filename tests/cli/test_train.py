import numpy as np
import polars as pl
import pytest

from sapwood import load
from sapwood.cli.holdout import held_out_rows
from sapwood.cli.task import infer_task
from sapwood.runtime.errors import DataError


def test_classification(train, sales):
    result = train("sales.csv --target sold --ignore price --json").json()
    assert (result["task"], result["rows"], result["held_out_rows"]) == ("classification", 200, 40)
    assert result["columns"] == {"id": "text", "size": "number", "city": "category", "day": "date"}
    assert result["metrics"]["accuracy"] > 0.9
    assert result["baseline"]["accuracy"] == pytest.approx((sales["sold"] == "yes").mean(), abs=0.03)
    assert load("m.sapwood").n_estimators == 20


def test_regression_is_shown_with_its_columns_and_baseline(train, sales):
    shown = train("sales.csv --target Price --ignore sold,day").out
    for words in ["regression", "set aside", "40 held-out rows", "RMSE", "No skill", "m.sapwood"]:
        assert words in shown
    assert "day" not in shown


def test_the_score_comes_from_rows_that_were_not_fitted(train, tmp_path):
    random = np.random.default_rng(0)
    pl.DataFrame({"x": random.normal(size=300), "y": random.normal(size=300)}).write_csv(
        tmp_path / "noise.csv"
    )
    assert train("noise.csv --target y --json --set min_samples_leaf=1").json()["metrics"]["r2"] < 0.05


def test_the_saved_model_has_seen_every_row(train, tmp_path):
    rows = [f"c{n % 50},{n % 50 % 2}" for n in range(50)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
    train("t.csv --target y --categorical x")
    assert len(load("m.sapwood").schema_.columns[0].categories) == 50


def test_blank_targets_are_dropped_and_counted(train, sales):
    sales.with_columns(sold=pl.when(pl.int_range(200) >= 3).then("sold")).write_csv("gaps.csv")
    result = train("gaps.csv --target sold --json")
    assert "Warning: Dropped 3 rows" in result.err
    assert result.json()["rows"] == 197


def test_weights_and_categories(train, tmp_path):
    (tmp_path / "t.csv").write_text("zone,w,y\n" + "1,1,0.5\n1,3,4.5\n2,1,9\n2,0,99\n" * 25)
    assert train("t.csv --target y --weight w --categorical zone --json").json()["columns"] == {
        "zone": "category"
    }
    assert load("m.sapwood").predict_one({"zone": 1}) == pytest.approx(3.5, abs=0.05)


@pytest.mark.parametrize("rows", ["1,a\n", "1,a\n2,b\n3,a\n", "1,a\n2,b\n" * 6 + "3,c\n"])
def test_tiny_files_and_one_row_classes(train, tmp_path, rows):
    (tmp_path / "t.csv").write_text("x,y\n" + rows)
    result = train("t.csv --target y --json").json()
    assert result["classes"] == sorted(set(rows) & set("abc"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sales.csv --target prise", "did you mean 'price'"),
        ("sales.csv --target sold --ignore town", "no column 'town'"),
        ("sales.csv --target sold --ignore sold", "cannot also be"),
        ("sales.csv --target sold --set learning_rat=1", "did you mean 'learning_rate'"),
        ("sales.csv --target sold --set fast", "name=value"),
        ("sales.csv --target sold --set learning_rate=fast", "learning_rate"),
        ("sales.csv --target sold --model bosting", "did you mean 'boosting'"),
        ("sales.csv --target sold --task regression", "needs numbers"),
        ("sales.csv --target sold --weight city", "must be numbers"),
        ("sales.csv --target id", "--task classification"),
        ("sales.csv --target day", "not numbers or classes"),
        ("sales.csv --target sold --out sales.csv", "replace an input"),
        ("sales.csv --target sold --out nowhere/m.sapwood", "nowhere does not exist"),
        ("absent.csv --target sold", "No such file or directory: absent.csv"),
    ],
)
def test_a_fault_is_one_sentence_and_leaves_nothing(sapwood, sales, tmp_path, arguments, message):
    before = (tmp_path / "sales.csv").read_bytes()
    result = sapwood(f"train {arguments}", status=1)
    assert message in result.err.splitlines()[-1]
    assert result.out == ""
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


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
    assert infer_task(pl.Series(values)) == task


def test_free_text_is_not_taken_for_classes():
    with pytest.raises(DataError, match="50 different values"):
        infer_task(pl.Series([f"note {n}" for n in range(50)]))


@pytest.mark.parametrize("seed", range(5))
def test_the_holdout_is_shuffled_and_even_and_empties_no_class(seed):
    classes = np.repeat(np.arange(14), [100, 50, *[1] * 6, *[2] * 6])
    held = held_out_rows(len(classes), classes, seed)
    assert np.bincount(classes[held])[:2].tolist() == [20, 10]
    assert set(classes[~held]) == set(classes)
    assert (held != held_out_rows(len(classes), classes, seed + 1)).any()
