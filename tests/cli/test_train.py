import numpy as np
import polars as pl
import pytest

from sapwood import DecisionTreeRegressor, load


def test_classification(train, sales):
    result = train("sales.csv --target sold --ignore price --json").json()
    assert (result["task"], result["rows"], result["held_out_by"]) == ("classification", 200, "rows")
    assert abs(result["held_out_rows"] - 40) <= 3
    assert result["columns"] == {"id": "text", "size": "number", "city": "category", "day": "date"}
    assert result["metrics"]["accuracy"] > 0.9
    assert result["baseline"]["accuracy"] == pytest.approx((sales["sold"] == "yes").mean(), abs=0.03)
    assert load("m.sapwood").n_estimators == 20


def test_regression_is_shown_with_its_columns_and_baseline(train, sales):
    shown = train("sales.csv --target Price --ignore sold,day").out
    for words in [
        "regression",
        "set aside",
        "held-out rows, a random fifth",
        "RMSE",
        "Baseline",
        "m.sapwood",
    ]:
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
    sales.with_columns(sold=pl.when(pl.int_range(200) >= 3).then("sold")).write_csv("blanks.csv")
    result = train("blanks.csv --target sold --json")
    assert "Warning: Dropped 3 rows" in result.err
    assert result.json()["rows"] == 197


def test_weights_and_categories(train, tmp_path):
    (tmp_path / "t.csv").write_text("zone,w,y\n" + "1,1,0.5\n1,3,4.5\n2,1,9\n2,0,99\n" * 25)
    assert train("t.csv --target y --weight w --categorical zone --json").json()["columns"] == {
        "zone": "category"
    }
    assert load("m.sapwood").predict_one({"zone": 1}) == pytest.approx(3.5, abs=0.05)


@pytest.mark.parametrize("rows", ["1,a\n2,a\n", "1,a\n2,b\n3,a\n", "1,a\n2,b\n" * 6 + "3,c\n"])
def test_tiny_files_and_one_row_classes(train, tmp_path, rows):
    (tmp_path / "t.csv").write_text("x,y\n" + rows)
    result = train("t.csv --target y --json").json()
    assert result["classes"] == sorted(set(rows) & set("abc"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sales.csv --target prise", "did you mean 'price'"),
        ("sales.csv --target sold --ignore town", "no column 'town'; it has 'id', 'size'"),
        ("sales.csv --target sold --out predictions.csv", "name a .sapwood file"),
        ("sales.csv --target sold --report r.pdf", "name an .html file"),
        ("sales.csv --target sold --set monotonic_cst={size:1}", "put quotes around names"),
        ("sales.csv --target sold --model xgb", "'transformer', 'sequence'."),
        ("sales.csv --target sold --ignore sold", "cannot also be"),
        ("sales.csv --target sold --model boosting --set learning_rat=1", "did you mean 'learning_rate'"),
        ("sales.csv --target sold --set fast", "name=value"),
        ("sales.csv --target sold --model boosting --set learning_rate=fast", "learning_rate"),
        ("sales.csv --target sold --set max_depth=3", "pass --model boosting"),
        ("sales.csv --target sold --model bosting", "did you mean 'boosting'"),
        ("sales.csv --target sold --task regression", "needs numbers"),
        ("sales.csv --target sold --weight city", "must be numbers"),
        ("sales.csv --target id", "--task classification"),
        ("sales.csv --target day", "not numbers or classes"),
        ("sales.csv --target sold --out sales.csv", "replace an input"),
        ("sales.csv --target sold --out nowhere/m.sapwood", "nowhere does not exist"),
        ("sales.csv --target sold --out m --report m", "a file of its own"),
        ("sales.csv --target sold --gap 7d", "needs time"),
        ("sales.csv --target sold --time day --gap 1fortnight", "gap must be"),
        ("sales.csv --target sold --model tree --metric roc_auc", "cannot use --metric"),
        ("sales.csv --target sold --time city", "no order in time"),
        ("sales.csv --target sold --group sold", "cannot also be"),
        ("sales.csv --target sold --model boosting --time-limit 5", "cannot use --time-limit"),
        ("sales.csv --target sold --model tree --workers 2", "cannot use --workers"),
        ("sales.csv --target sold --model forest --checkpoint c", "cannot use --checkpoint"),
        ("sales.csv --target sold --model boosting --checkpoint sales.csv", "replace an input"),
        ("*.parquet --target sold", "No file matches"),
        ("absent.csv --target sold", "No such file or directory: absent.csv"),
    ],
)
def test_a_fault_is_one_sentence_and_leaves_nothing(sapwood, sales, tmp_path, arguments, message):
    before = (tmp_path / "sales.csv").read_bytes()
    result = sapwood(f"train {arguments}", status=1)
    assert message in result.err.splitlines()[-1]
    assert result.out == ""
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_file_sorted_by_its_target_is_held_out_evenly(train, sales):
    sales.sort("sold").write_csv("sorted.csv")
    result = train("sorted.csv --target sold --json").json()
    assert result["baseline"]["accuracy"] == pytest.approx((sales["sold"] == "yes").mean(), abs=0.04)


def test_groups_are_held_out_whole(train, tmp_path):
    """The target is a draw for each patient, which only a split that mixes their rows could predict."""
    random, patient = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    table = {
        "patient": patient,
        "height": random.normal(size=60)[patient],
        "y": random.normal(size=60)[patient],
    }
    pl.DataFrame(table).write_csv(tmp_path / "t.csv")
    mixed = train("t.csv --target y --ignore patient --split random --set min_samples_leaf=2 --json").json()
    whole = train("t.csv --target y --group patient --set min_samples_leaf=2 --json").json()
    assert mixed["metrics"]["r2"] > 0.9 > 0.2 > whole["metrics"]["r2"]
    assert (list(whole["columns"]), whole["held_out_by"], whole["held_out_rows"]) == (
        ["height"],
        "groups",
        120,
    )


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_of_two_groups_or_moments_one_is_held_out(train, sales, flag):
    sales.with_columns(year=2023 + pl.int_range(200) // 100).write_csv("t.csv")
    assert train(f"t.csv --target price {flag} year --json").json()["held_out_rows"] == 100


def test_the_latest_rows_are_held_out(train, tmp_path):
    step = np.random.default_rng(0).permutation(200)
    pl.DataFrame({"step": step, "y": step * 1.5}).write_csv(tmp_path / "t.csv")
    result = train("t.csv --target y --time step --json").json()
    assert result["baseline"]["mae"] == pytest.approx(1.5 * (179.5 - 79), abs=1.5)
    assert "the latest fifth of the rows by 'step'" in train("t.csv --target y --time step").out


def test_no_score_saves_the_same_trees(train, sales):
    train("sales.csv --target sold")
    scored = load("m.sapwood").predict_proba(sales)
    assert train("sales.csv --target sold --no-score --json").json()["metrics"] == {}
    assert np.array_equal(load("m.sapwood").predict_proba(sales), scored)


@pytest.mark.parametrize(
    "model", ["tree", "optimal-tree", "forest", "extra-trees", "bagging", "adaboost", "additive"]
)
def test_each_tree_model_trains_predicts_and_gives_intervals(sapwood, sales, model):
    more = {"tree": "", "additive": "", "optimal-tree": "--set max_depth=2 --time-limit 60"}.get(
        model, "--set n_estimators=10"
    )
    result = sapwood(f"train sales.csv --target price --model {model} {more} --json").json()
    assert result["metrics"]["r2"] > 0.6
    sapwood("predict sales.sapwood sales.csv --interval 0.8 --out p.csv")
    written = pl.read_csv("p.csv")
    assert np.array_equal(
        written["lower", "upper"].to_numpy(), load("sales.sapwood").predict_interval(sales, 0.8)
    )


def test_the_report_is_written_by_train_and_by_evaluate(sapwood, train, sales, tmp_path):
    assert train("sales.csv --target sold --time day --report a.html --json").json()["rows"] == 200
    assert "the latest fifth" in (tmp_path / "a.html").read_text()
    sapwood("evaluate m.sapwood sales.csv --report b.html")
    assert "sales.csv" in (tmp_path / "b.html").read_text()


def test_auto_is_the_default_and_shows_what_it_tried(sapwood, sales):
    result = sapwood("train sales.csv --target price --ignore sold --time-limit 0.5 --json").json()
    model = load("sales.sapwood")
    assert [own["loss"] for own in result["leaderboard"]] == [own.loss for own in model.leaderboard_]
    assert model.time_limit <= 0.5
    shown = sapwood("train sales.csv --target sold --time-limit 0.5 --metric roc_auc --force").out
    assert ["Candidate", "Log-loss", "auc", "Weight", "Seconds"] in map(str.split, shown.splitlines())


def test_a_column_that_gives_the_target_away_is_named(train, sales):
    sales.with_columns(twin=pl.col("price") * 2).write_csv("t.csv")
    assert "'twin' all but gives away the target" in train("t.csv --target price").err


def test_folds_are_shown_and_their_predictions_written(train, sales, tmp_path):
    lines = (tmp_path / "sales.csv").read_text().splitlines()
    (tmp_path / "t.csv").write_text("\n".join([*lines[:4], ",,,,,", *lines[4:]]))
    shown = train("t.csv --target price --cv 3 --oof o.csv").out
    assert "200 held-out rows, cross-validated in 3 random folds" in shown
    assert "R2 by fold: 0.9" in shown
    predictions = pl.read_csv("o.csv")["prediction"]
    assert (len(predictions), predictions[3]) == (201, None)
    assert np.corrcoef(predictions.drop_nulls(), sales["price"])[0, 1] > 0.95


def test_like_repeats_the_flags_that_info_shows(sapwood, train, sales):
    first = train(
        "sales.csv --target sold --ignore price --positive no --threshold 0.3 --seed 2 --cv 2 --json"
    ).json()
    assert sapwood("train sales.csv --like m.sapwood --json").json()["metrics"] == first["metrics"]
    facts, shown = sapwood("info sales.sapwood --json").json(), sapwood("info m.sapwood").out
    assert (facts["rows"], facts["cv"], facts["recipe"]["ignore"]) == (200, 2, ["price"])
    assert f"Trained on {facts['date']}, on 200 rows" in sapwood("info sales.sapwood").out
    assert "cross-validated in 2 random folds" in shown
    flags = shown.partition("Recipe: ")[2].splitlines()[0]
    assert sapwood(f"train sales.csv {flags} --json").json()["metrics"] == first["metrics"]
    sapwood("train sales.csv --like m.sapwood --seed 0")
    assert (load("m.sapwood").random_state, load("sales.sapwood").random_state) == (2, 0)


def test_select_columns_prints_the_flags_to_train_with(sapwood, train, sales):
    train("sales.csv --target sold --ignore price,day --no-score")
    flags = sapwood("select-columns m.sapwood sales.csv --cv 2").out.partition("pass ")[2]
    assert list(sapwood(f"train sales.csv --like m.sapwood --json {flags}").json()["columns"]) == ["size"]


def test_the_settings_of_a_model_are_listed(sapwood):
    tree = DecisionTreeRegressor(ccp_alpha="cv").get_params()
    assert {
        name: own["default"] for name, own in sapwood("settings tree --json").json()["regression"].items()
    } == tree
    assert all(words in sapwood("settings boosting").out for words in ("\nlearning_rate=", "(survival)"))
    assert all(
        words in sapwood("train --help").out for words in ("Holding rows out", "--like january.sapwood")
    )
