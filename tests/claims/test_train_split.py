"""The score that `train` claims, against fresh rows from the process that made its table."""

import json
import warnings

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.cli import main
from sapwood.data.labels import Labels
from sapwood.metrics.evaluation import Score
from sapwood.workflow.skill import has_skill
from sapwood.workflow.training import opening, training_data
from sapwood.workflow.training.structure import sample

QUICK = {"model": "boosting", "set": {"n_estimators": 40, "learning_rate": 0.3, "early_stopping": False}}
NOTHING = {"copies": None, "time": None, "entity": None}
START = np.datetime64("2022-03-01")


def train(table, **keywords):
    """The result, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = sapwood.train(table, "y", **(QUICK | keywords))
    return result, " ".join(str(warning.message) for warning in caught)


def fresh_score(result, table, metric):
    with warnings.catch_warnings(action="ignore"):
        return sapwood.evaluate(result.model, table).metrics[metric]


def shuffled(table):
    return table[np.random.default_rng(1).permutation(len(table))]


def independent(n, seed=0):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, n))
    return pl.DataFrame({"a": a, "b": b, "y": a + noise})


def plus(table, amounts, **columns):
    table = table.with_columns(pl.Series(name, cells) for name, cells in columns.items())
    return table.with_columns(y=table["y"] + amounts)


def as_classes(table, above=0.0):
    return table.with_columns(pl.col("y") > above)


def copied(table, times=4):
    return shuffled(pl.concat([table] * times))


def waves(n_days, n_shops=1):
    """Each shop's level follows a slow cycle of its own, which no calendar part gives away."""
    shop, day = np.divmod(np.arange(n_shops * n_days), n_days)
    level = 5 * np.sin(day / n_days * 23 + shop)
    return plus(independent(len(day)), level, day=START + day, region=np.array(list("uvwxyz"))[shop])


def visits(n_patients, n_each, seed=0, first=0):
    """A patient's height tells who it is, but nothing of that patient's level."""
    random = np.random.default_rng([7, first])
    height, level = random.normal(size=(2, n_patients)).repeat(n_each, axis=1)
    unit = first + np.arange(n_patients).repeat(n_each)
    return plus(independent(len(unit), seed), 3 * level, unit=unit, height=height)


@pytest.mark.parametrize("model", ["boosting", "forest", "tree", "auto"])
def test_copies_do_not_flatter_the_score(model):
    settings = {"boosting": QUICK["set"], "forest": {"n_estimators": 20}}.get(model, {})
    result, said = train(copied(independent(300)), model=model, set=settings)
    fresh = fresh_score(result, independent(2000, 1), "rmse")
    assert abs(result.metrics["rmse"] - fresh) < 3 * result.standard_errors["rmse"]
    assert result.standard_errors["rmse"] > 0.06  # that of 60 rows, not of 240
    assert result.to_dict()["found"]["copies"] == 0.75
    assert said.count("duplicates") == 1


@pytest.mark.parametrize("identifier", [str, int])
def test_an_oversampled_class_is_found_though_each_copy_has_its_own_identifier(identifier):
    table = independent(1500).with_columns(y=pl.int_range(1500) < 50)
    table = shuffled(pl.concat([table, *[table.head(50)] * 6]))
    table = table.with_columns(id=pl.Series([identifier(row) for row in range(len(table))]))
    result, said = train(table, threshold="f1")
    assert result.metrics["auc"] < 0.8
    assert "copies kept together" in result.to_dict()["scored_on"]
    assert "no better than its baseline" in said
    assert train(table, split="random")[0].metrics["auc"] > 0.9


def test_copies_join_the_groups_that_they_cross():
    table = independent(400).with_columns(batch=pl.int_range(400) // 4)
    table = pl.concat([table, table.with_columns(pl.col("batch") + 100)])
    result, _ = train(
        table, group="batch", model="extra-trees", set={"n_estimators": 20, "min_samples_leaf": 1}
    )
    assert result.metrics["rmse"] == pytest.approx(
        fresh_score(result, independent(2000, 1), "rmse"), rel=0.25
    )


@pytest.mark.parametrize(
    "table",
    [waves(500), waves(500).reverse(), waves(150, 6), shuffled(waves(150, 6)), as_classes(waves(500))],
    ids=["rising", "falling", "by shop", "shuffled panel", "classes"],
)
def test_a_date_with_drift_acts_as_the_time(table):
    (found, said), (told, _) = train(table), train(table, time="day")
    assert (found.metrics, found.to_dict()["held_out_by"]) == (told.metrics, "time")
    assert "time='day'" in said
    assert train(table, split="random")[0].to_dict()["held_out_by"] == "rows"


@pytest.mark.usefixtures("default_folds")
@pytest.mark.parametrize("cv", [None, "holdout"])
def test_the_score_of_a_dated_table_holds_on_the_days_that_follow(cv):
    days = np.arange(750)
    table = plus(independent(750), days / 25, day=START + days)
    result, _ = train(table.head(600), cv=cv)
    assert result.metrics["rmse"] == pytest.approx(fresh_score(result, table.tail(150), "rmse"), rel=0.3)


@pytest.mark.parametrize(("table", "told"), [(waves(400), {"time": "day"}), (copied(independent(200)), None)])
def test_what_was_found_reaches_the_final_fit_without_a_score(table, told, monkeypatch):
    given, fit = [], sapwood.GradientBoostingRegressor.fit

    def spy(self, X, y, sample_weight=None, *, groups=None, time=None):
        given.append((groups, time))
        return fit(self, X, y, sample_weight, groups=groups, time=time)

    monkeypatch.setattr(sapwood.GradientBoostingRegressor, "fit", spy)
    train(table, no_score=True)
    [(groups, time)] = given
    if told:
        assert time.equals(table["day"])
    else:
        assert table.with_columns(groups).n_unique() == table.n_unique()  # copies share a group
        assert groups.n_unique() > 0.95 * table.n_unique()


def test_rows_without_a_date_are_never_the_latest():
    table = waves(500)
    result, _ = train(table.with_columns(table["day"].scatter([3, 499], None)))
    assert result.to_dict()["held_out_by"] == "time"


@pytest.mark.parametrize("names", [int, "u{}".format])
@pytest.mark.parametrize("order", [shuffled, lambda table: table])
def test_known_and_new_entities_each_get_the_score_that_holds_for_them(names, order):
    def table(**keywords):
        rows = visits(100, 16, **keywords)
        return rows.with_columns(unit=pl.Series(list(map(names, rows["unit"]))))

    result, said = train(order(table()))
    new = result.new_entities
    assert (new["column"], "group='unit'" in said) == ("unit", True)
    assert result.metrics["rmse"] == pytest.approx(fresh_score(result, table(seed=1), "rmse"), rel=0.3)
    fresh = fresh_score(result, table(seed=1, first=100), "rmse")
    assert abs(new["metrics"]["rmse"] - fresh) < 3 * new["standard_errors"]["rmse"]
    assert new["metrics"]["rmse"] > 1.5 * result.metrics["rmse"]


def halves(table, folder, suffix):
    """The table as two files."""
    for name, rows in (("a", table.head(len(table) // 2)), ("b", table.tail(-(len(table) // 2)))):
        getattr(rows, f"write_{suffix}")(folder / f"{name}.{suffix}")
    return folder


@pytest.mark.parametrize(("suffix", "names"), [("csv", int), ("csv", "u{}".format), ("parquet", float)])
def test_an_ignored_identifier_still_gives_the_score_on_new_entities(suffix, names, tmp_path, monkeypatch):
    table = shuffled(visits(60, 20))
    table = table.with_columns(unit=pl.Series(list(map(names, table["unit"]))))
    files = halves(table.with_columns(table["y"].scatter([5, 900], None)), tmp_path, suffix)
    result, said = train(files, ignore="unit")
    new, fresh = result.new_entities, fresh_score(result, visits(200, 5, first=60).drop("unit"), "rmse")
    assert (new["column"], "group='unit'" in said) == ("unit", True)
    assert abs(new["metrics"]["rmse"] - fresh) < 3 * new["standard_errors"]["rmse"]
    assert new["metrics"]["rmse"] > 1.5 * result.metrics["rmse"]
    assert list(result.model.feature_names_in_) == ["a", "b", "height"]
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    assert train(files, ignore="unit")[0].to_dict() == result.to_dict()


def test_an_ignored_entity_is_found_where_only_a_full_model_could_recognise_it():
    table = visits(700, 4).with_columns(weight=pl.col("height").sin() + pl.col("b") / 1000)
    assert train(table, ignore="unit", no_score=True)[0].to_dict()["found"]["entity"] == "unit"


def test_a_random_split_reads_no_ignored_column(monkeypatch):
    read, read_ignored = [], training_data.read_ignored
    monkeypatch.setattr(
        training_data, "read_ignored", lambda table, names: read.append(names) or read_ignored(table, names)
    )
    for split in ("auto", "random"):
        train(visits(20, 4), ignore="unit", split=split, no_score=True)
    assert read == [["unit"], []]


def test_warnings_say_their_kind_and_columns():
    table = shuffled(visits(60, 20))
    with pytest.warns(sapwood.SapwoodWarning) as caught:
        sapwood.train(table.with_columns(table["y"].scatter([5], None)), "y", ignore="unit", **QUICK)
    said = {(record.message.kind, record.message.columns) for record in caught}
    assert said >= {("missing_targets", ("y",)), ("repeated_entities", ("unit",))}


def test_an_ignored_entity_that_no_feature_gives_away_leaves_the_score_true():
    table = visits(60, 20).with_columns(height=pl.col("height") > 0)
    result, said = train(table, ignore="unit")
    assert (result.to_dict()["found"], "unit" in said) == (NOTHING, False)
    fresh = fresh_score(result, visits(400, 5, first=60).with_columns(height=pl.col("height") > 0), "rmse")
    assert result.metrics["rmse"] == pytest.approx(fresh, rel=0.2)


@pytest.mark.parametrize("streamed_cells", [0, 2**24])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_faulty_or_many_ignored_columns_stop_nothing(suffix, streamed_cells, tmp_path, monkeypatch):
    table, row = visits(60, 20), np.arange(1200)
    junk = {f"flag{at}": row % (2 + at % 3) for at in range(60)}
    junk["updated"] = 40_000 + row % 50  # as a spreadsheet's days
    junk["when"] = ["01/02/2020", "13/02/2020", "02/13/2020", "soon"] * 300
    junk["spelling"] = ["Red", "red", "blue"] * 400
    table = pl.DataFrame(junk).hstack(table)
    first = table.head(600).with_columns(shop_id=1, user_id=pl.lit(2**63, pl.UInt64), site=1)
    second = table.tail(600).with_columns(user_id=-1, site=pl.lit([1] if suffix == "parquet" else "x"))
    for name, rows in (("a", first), ("b", second)):
        getattr(rows, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")
    monkeypatch.setattr(opening, "STREAMED_CELLS", streamed_cells)
    read, with_ignored = [], sample.TableSample.with_ignored
    monkeypatch.setattr(
        sample.TableSample, "with_ignored", lambda self: read.extend(self.data.ignored) or with_ignored(self)
    )
    result, said = train(tmp_path, ignore=[*junk, "shop_id", "user_id", "site", "unit"])
    plain, said_before = train(table.drop(junk), ignore="unit")
    assert (result.metrics, result.new_entities, said) == (plain.metrics, plain.new_entities, said_before)
    assert result.new_entities["column"] == "unit"
    assert len(read) < 20


def test_both_scores_are_labelled_in_the_summary_the_json_and_the_verdict(tmp_path, capsys):
    visits(40, 25).write_csv(file := tmp_path / "visits.csv")
    line = f"train {file} --target y --model tree --out {tmp_path}/m.sapwood".split()
    assert main([*line, "--report", f"{tmp_path}/r.html"]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "r.html").read_text()):
        assert all(words in text for words in ("known values of", "new ones", "--group unit"))
    assert main([*line, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["metrics"]["r2"] > 0.6 > 0.3 > facts["new_entities"]["metrics"]["r2"]
    assert "known values of 'unit'" in facts["scored_on"]
    assert main([*line, "--json", "--split", "random"]) == 0
    assert json.loads(capsys.readouterr().out)["new_entities"] is None


def ordinary_tables():
    random, rows = np.random.default_rng(2), independent(900)
    product, hour, levels = random.integers(0, 40, 900), np.arange(900) % 24, random.integers(0, 5, (4, 900))
    label = random.normal(size=4) @ (levels - 2) + 0.3 * random.normal(size=900) > 0
    yield "independent", rows
    yield "a date without drift", plus(rows, 0, day=START + np.arange(900))
    yield "birthdays", plus(rows, (born := random.integers(0, 15000, 900)) / 2000, born=START - born)
    yield "regions", plus(rows, 2.0 * np.sort(levels[0]), region=np.array(list("vwxyz"))[np.sort(levels[0])])
    yield "products", plus(rows, random.normal(0, 3, 40)[product], product=[f"p{own}" for own in product])
    yield "hours", plus(rows, 3 * np.sin(hour / 4), hour=hour)
    yield "few values", pl.DataFrame({"abcd"[at]: own for at, own in enumerate(levels)} | {"y": label})
    dummies = {f"{at}_{level}": own == level for at, own in enumerate(levels) for level in range(5)}
    yield "dummies", pl.DataFrame(dummies | {"y": label})


@pytest.mark.parametrize("table", [pytest.param(table, id=name) for name, table in ordinary_tables()])
def test_an_ordinary_table_keeps_its_random_split(table):
    (result, said), (plain, said_before) = train(table), train(table, split="random")
    assert (result.to_dict()["found"], result.metrics, said) == (NOTHING, plain.metrics, said_before)
    assert result.beats_baseline


def counts(table):
    years = np.random.default_rng(3).uniform(0.5, 2, len(table))
    claims = np.random.default_rng(4).poisson(years * np.exp(table["y"].to_numpy() / 4 + 1))
    return table.with_columns(years=years, y=claims, w=1 + years // 1)


def lifetimes(table):
    return table.with_columns(y=(-pl.col("y") / 3).exp(), ended=pl.col("b") < 1)


def searches(table):
    """Five rows in turn are one query, and share its day."""
    table = table.with_columns(q=pl.int_range(len(table)) // 5, y=(pl.col("y") / 2 + 2).round().clip(0, 4))
    return table.with_columns(pl.col("day").first().over("q")) if "day" in table.columns else table


POISSON = {
    "exposure": "years",
    "weight": "w",
    "task": "regression",
    "set": QUICK["set"] | {"loss": "poisson"},
}
TIED = {
    "copies": (copied(independent(500), 3), {}),
    "copies in groups": (copied(independent(500), 2).with_columns(g=pl.int_range(1000)), {"group": "g"}),
    "copies of lifetimes": (copied(lifetimes(independent(500)), 3), {"event": "ended"}),
    "copies of queries": (searches(pl.concat([independent(500)] * 2)), {"query": "q"}),
    "time": (waves(1200), {}),
    "time with groups": (waves(1200).with_columns(g=pl.int_range(1200) % 60), {"group": "g"}),
    "time of counts": (counts(waves(1200)), POISSON),
    "time of lifetimes": (lifetimes(waves(1200)), {"event": "ended"}),
    "time of queries": (searches(waves(1200)), {"query": "q"}),
    "entity": (as_classes(shuffled(visits(80, 15))), {"calibrate": True}),
    "entity in time": (plus(visits(80, 15), 0, week=np.arange(1200) % 15), {"time": "week"}),
}


@pytest.mark.parametrize("name", TIED)
def test_a_sample_of_streamed_rows_gives_what_rows_in_memory_do(name, tmp_path, monkeypatch):
    (table, keywords), half = TIED[name], len(TIED[name][0]) // 2
    table.head(half).write_parquet(tmp_path / "a.parquet")
    table.tail(-half).write_parquet(tmp_path / "b.parquet")
    monkeypatch.setattr(sample, "_MAX_ROWS", 700)
    held, _ = train(table, **keywords)
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    streamed, _ = train(tmp_path, **keywords)
    assert streamed.to_dict()["found"][name.split()[0]]
    assert streamed.to_dict() == held.to_dict()
    assert np.array_equal(streamed.model.predict(table), held.model.predict(table))
    with warnings.catch_warnings(action="error"):  # no column is missed that `train` made up
        assert sapwood.evaluate(streamed.model, table).metrics


def test_a_model_that_is_no_better_than_its_baseline_says_so(tmp_path, capsys):
    table = visits(40, 20).drop("a", "b", "height").with_columns(week=pl.int_range(800) % 20)
    result, said = train(table, group="unit", time="week")
    assert (result.to_dict()["beats_baseline"], "no better than its baseline" in said) == (False, True)
    table.write_csv(file := tmp_path / "flat.csv")
    assert main(f"train {file} --target y --model tree --group unit --out {tmp_path}/m.sapwood".split()) == 0
    assert "no better than its baseline" in capsys.readouterr().out


def test_a_quantile_is_compared_with_a_constant_quantile():
    result, _ = train(independent(2000), set={"loss": "quantile", "alpha": 0.95})
    assert result.metrics["rmse"] > result.baseline["rmse"]
    assert result.beats_baseline


def test_dates_are_not_followed_where_no_later_class_could_be_learned():
    table = plus(independent(400), 0, day=START + np.arange(400)).with_columns(y=pl.int_range(400) // 40)
    assert train(table, task="classification")[0].to_dict()["held_out_by"] == "rows"


@pytest.mark.parametrize("name", ["copies in groups", "time", "entity in time"])
def test_a_name_that_polars_takes_for_a_pattern_changes_nothing(name):
    table, keywords = TIED[name]
    renamed = pl.DataFrame([cells.alias("y" if cells.name == "y" else f"^{cells.name}$") for cells in table])
    result, _ = train(renamed, **{role: f"^{column}$" for role, column in keywords.items()})
    assert result.to_dict()["found"][name.split()[0]]


def test_an_unknown_split_is_refused():
    with pytest.raises(sapwood.SettingError, match="'auto' or 'random', not 'time'"):
        sapwood.train(independent(20), "y", split="time")


def test_held_out_rows_of_one_class_show_no_skill():
    score, labels = Score("log_loss", 0.1334, 0.0, 0.1335, False), Labels(np.zeros(50, int))
    assert not has_skill(score, [np.full(50, 1e-4)], labels, None)
