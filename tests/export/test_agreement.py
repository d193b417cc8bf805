"""Every export, run for real, against the model: on made-up models of every kind, and on fitted ones."""

import datetime
import functools

import numpy as np
import polars as pl
import pytest

import sapwood
from benchmarks import exports
from sapwood import ExportError
from sapwood.export.sql.query import DIALECTS, to_sql
from sapwood.model.checks import check_model
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, concatenate, make_nodes, make_trees
from sapwood.table.encoding import encode
from sapwood.table.features.arithmetic import PAIR_SIGNS
from sapwood.table.frames import as_table
from sapwood.table.inference import Hints, infer_schema
from sapwood.table.schema import Feature
from sapwood.table.target import Target
from tests.export.translated import TRANSLATED

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

run_for_real = pytest.mark.parametrize(
    "form", [*exports.FORMS, pytest.param("spark", marks=pytest.mark.spark)]
)

WORDS = [
    "a",
    "A",
    "a ",
    "'); DROP TABLE t; --",
    "back\\",
    '"q"',
    "größe",
    "树",
    "🌳",
    "l\r\nf",
    "%s?",
    "value_0",
    "nan",
]
N_ROWS = 400
WAREHOUSES = ("spark", "bigquery", "snowflake")


@functools.cache
def mixed_table():
    """A schema with every kind of feature, and rows that also hold what it has never seen."""
    rng = np.random.default_rng(0)

    def drawn(values, dtype=None):
        cells = pl.Series(values, dtype=dtype).sample(N_ROWS, with_replacement=True, seed=rng.integers(1000))
        return cells.clone().scatter(rng.choice(N_ROWS, 30), None)

    def table(unseen):
        micros = rng.integers(-4 * 10**15, 6 * 10**15, 50)
        return pl.DataFrame(
            {
                'it\'s "x"': drawn([*rng.normal(size=20), 0.0, -0.0, np.inf, -np.inf, np.nan]),
                "value_1": drawn([0, 1, -2, 3, 10**15]),
                "a b": drawn([0.1, 0.0, 7.0, np.inf, 1 / 3]),
                "word": drawn(WORDS + ["", "new"] * unseen),
                "many": drawn([f"{word}{n}" for n in range(12 + unseen) for word in WORDS]),
                "code": drawn([*range(-20, 50 + 9 * unseen)]),
                "level": drawn([0.1, 0.0, 2.5, np.inf] + [-0.0, 9.5, np.nan] * unseen),
                "flag": drawn([True, False]),
                "switch": drawn([True, False]),
                "prediction_": drawn(rng.normal(size=9), pl.Float32),
                "when": drawn(micros).cast(pl.Datetime("us")),
                "utc": drawn(micros // 1000).cast(pl.Datetime("ms", "UTC")),
                "day": drawn(rng.integers(-30_000, 60_000, 99), pl.Int32).cast(pl.Date),
                "wait": drawn(micros // 10**4).cast(pl.Duration("us")),
            }
        )

    schema = infer_schema(as_table(table(unseen=0)), Hints(categorical=(5, 6, 7)))
    pairs = [
        Feature(first, sign, other) for sign in PAIR_SIGNS for first, other in ((0, 1), (0, 2), (10, 11))
    ]
    lookups = [
        Feature(at, "target", table=rng.normal(size=len(schema.columns[at].categories) + 2))
        for at in (3, 4, 5)
    ]
    return schema.with_features([*schema.features, *pairs, *lookups]), table(unseen=1)


def random_tree(rng, schema, block, n_splits, shape="random"):
    """Nodes whose thresholds are the rows' own values, and the codes of their sets."""
    n_nodes = 2 * n_splits + 1
    nodes, leaves, codes = make_nodes(n_nodes, feature=np.full(n_nodes, LEAF)), [0], []
    tree_seed = rng.integers(2**32)
    for split in range(n_splits):
        node = leaves.pop(rng.integers(len(leaves)) if shape == "random" else 0)
        if shape == "symmetric":  # the same draws across a level
            rng = np.random.default_rng([tree_seed, (node + 1).bit_length()])
        feature = nodes.feature[node] = rng.integers(len(block))
        nodes.left[node], nodes.missing_left[node] = 2 * split + 1, rng.random() < 0.5
        leaves += [2 * split + 1, 2 * split + 2]
        if schema.is_category[feature]:
            members = np.flatnonzero(
                rng.random(schema.category_counts[feature]) < rng.choice([0.03, 0.5, 0.9])
            )
            nodes.threshold[node], nodes.set_start[node], nodes.set_size[node] = (
                np.nan,
                len(codes),
                len(members),
            )
            codes += members.tolist()
        else:
            nodes.threshold[node] = np.nan_to_num(
                rng.choice(block[feature]), nan=np.inf, posinf=np.inf, neginf=-np.inf
            )
    return nodes, np.array(codes, np.int32)


def random_model(
    classes, n_scores, widths, values, *, n_trees=30, n_splits=9, shape="random", weight=None, **how
):
    schema, rows = mixed_table()
    rng, block, trees = np.random.default_rng(n_trees), encode(schema, rows).block(), []
    for _ in range(n_trees):
        size = rng.integers(n_splits + 1) if shape == "random" else n_splits
        (nodes, codes), width = random_tree(rng, schema, block, size, shape), rng.choice(widths)
        nodes.value_start[:] = np.arange(len(nodes.left)) * width
        placed = make_trees(np.zeros(1), weight or rng.random(), rng.integers(n_scores - width + 1), width)
        trees.append(
            TreeEnsemble(
                nodes, placed, codes, rng.choice(values, len(nodes.left) * width), np.zeros(n_scores), **how
            )
        )
    model = FittedModel(
        schema,
        tuple(Target(None, None if own is None else np.array(own)) for own in classes),
        TreeScorer(concatenate(trees)),
    )
    check_model(model)
    return model, rows


NUMBERS, THIRDS = np.random.default_rng(1).normal(size=999), np.array([1 / 3, 2 / 3, 0.1, 0.2, 0.3])
LABELS = np.array(["it's", "größe", "z\\"], object)
KINDS = {
    "sum": ([None], 1, [1], NUMBERS, {"n_trees": 210, "n_splits": 6}),
    "exp": ([None], 1, [1], NUMBERS, {"link": "exp"}),
    "several numbers": ([None] * 3, 3, [1, 2, 3], NUMBERS, {}),
    "median": ([None], 1, [1], NUMBERS, {"combine": "median"}),
    "median on the half": ([None], 1, [1], NUMBERS, {"combine": "median", "weight": 0.1, "n_trees": 10}),
    "median of one": ([None], 1, [1], NUMBERS, {"combine": "median", "n_trees": 1, "shape": "full"}),
    "median of thousands": ([None], 1, [1], NUMBERS, {"combine": "median", "n_trees": 2100, "n_splits": 0}),
    "bushy median": (
        [None],
        1,
        [1],
        NUMBERS,
        {"combine": "median", "n_trees": 1, "n_splits": 1023, "shape": "full"},
    ),
    "symmetric": ([None] * 2, 2, [1, 2], NUMBERS, {"n_splits": 50, "shape": "symmetric", "n_trees": 20}),
    "logistic ties": ([[False, True]], 1, [1], [-0.1, 0.1, 0.2, -0.2], {"link": "logistic", "weight": 0.3}),
    "logistic extremes": ([[0.0, 5.0]], 1, [1], NUMBERS * 500, {"link": "logistic"}),
    "softmax": ([LABELS], 3, [1], NUMBERS * 100, {"link": "softmax", "n_trees": 70, "n_splits": 4}),
    "many classes": ([range(130)], 130, [1, 130], NUMBERS, {"link": "softmax", "n_trees": 5, "n_splits": 2}),
    "shares that tie": ([LABELS], 3, [3], THIRDS[2:], {"weight": 0.01, "n_trees": 210, "n_splits": 2}),
    "several labels": ([[1, 2], [3, 4, 5]], 5, [5], THIRDS, {"weight": 1 / 3, "n_trees": 3}),
    "one class": ([["only"]], 1, [1], [1.0], {"n_trees": 2}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_agrees_on_every_kind_of_column(agrees, form, kind):
    *shape, how = KINDS[kind]
    if form in TRANSLATED:  # sqlglot is slow
        how = how | {"n_trees": min(how.get("n_trees", 8), 8), "n_splits": min(how.get("n_splits", 9), 31)}
    model, rows = random_model(*shape, **how)
    found = agrees(model, rows[:40] if model.ensemble.n_trees > 1000 else rows)
    # Sums agree to the bit. A link, or dividing by the total of the shares, may move the last bits.
    is_plain_sum = model.ensemble.link == "identity" and model.target.classes is None
    assert found.difference <= (0 if is_plain_sum else 1e-14 * found.spread)
    if how.get("n_splits") != 0 and kind != "one class":
        assert np.ptp(model.scores(rows), axis=0).any(), "A constant agrees whichever way the rows go."


def test_an_exponential_may_overflow_or_vanish(agrees):
    model, rows = random_model(
        [None], 1, [1], [-900.0, 900.0, 1.0], n_trees=1, n_splits=15, shape="full", weight=1, link="exp"
    )
    assert {0, np.inf} <= set(model.predict(rows))
    agrees(model, rows)


@pytest.mark.parametrize("form", ["duckdb"])
@pytest.mark.parametrize("kind", ["sum", "several numbers", "median"])
def test_trees_that_duckdb_walks(agrees, monkeypatch, kind):
    monkeypatch.setattr("sapwood.export.sql.scores._MAX_SPLITS_AS_CASES", 0)
    *shape, how = KINDS[kind]
    model, rows = random_model(*shape, **how | {"n_trees": 12, "n_splits": 80})
    assert "lambda node" in to_sql(model, "t", DIALECTS["duckdb"])
    assert agrees(model, rows).difference == 0


@run_for_real
def test_thousands_of_trees(agrees):
    model, rows = random_model([None], 1, [1], NUMBERS, n_trees=100, n_splits=1)
    blend = FittedModel(
        model.schema,
        model.targets,
        TreeScorer(concatenate([model.ensemble.scaled(1 / n) for n in range(1, 41)])),
    )
    assert agrees(blend, rows[:50]).difference == 0


@functools.cache
def deep_tree():
    rows = pl.DataFrame({"x": np.arange(1501.0)})
    return sapwood.DecisionTreeClassifier().fit(rows, np.arange(1501) % 2), rows


def test_a_tree_1500_levels_deep(agrees):
    tree, rows = deep_tree()
    assert tree.get_depth() == 1500
    agrees(tree, rows)


def test_a_multiway_split_of_thousands_of_categories(agrees):
    names = [f"name {n}" for n in range(2000)]
    tree = sapwood.DecisionTreeRegressor(categorical_split="multiway").fit(
        {"c": names * 2}, [*range(2000)] * 2
    )
    assert tree.get_n_leaves() == 2000
    agrees(tree, pl.DataFrame({"c": [*names[::7], "", None, "other"]}))


def test_models_with_nothing_to_test(agrees):
    xor = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    no_trees = sapwood.AdaBoostClassifier().fit(xor, [0, 1, 1, 0])
    assert no_trees.model_.ensemble.n_trees == 0
    agrees(no_trees, xor)
    no_columns = pl.DataFrame({"same": ["a"] * 3})
    agrees(sapwood.DecisionTreeRegressor().fit(no_columns, [1.0, 2.0, 4.0]), no_columns)


def test_thresholds_keep_every_bit_at_any_size(agrees):
    bits = np.random.default_rng(0).integers(0, 2**64, 300, np.uint64).view(np.float64)
    x = np.unique([*bits[np.isfinite(bits)], 5e-324, 1e-323, 1e-310, 1.7e308, np.inf, -np.inf])
    tree = sapwood.DecisionTreeRegressor().fit(pl.DataFrame({"x": x}), np.arange(len(x)))
    at = tree.model_.ensemble.nodes.threshold
    agrees(
        tree,
        pl.DataFrame({"x": np.concatenate([x, at, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)])}),
    )


STEPS = np.arange(200)
FINE_COLUMNS = {
    "long integers": (pl.Series(2**62 + STEPS), {"onnx": r"integers past 2\^53"}),
    "negative long integers": (pl.Series(STEPS + (1 - 2**63)), {"onnx": r"integers past 2\^53"}),
    "unsigned": (pl.Series(STEPS.astype("u8") + 2**63), {"onnx": r"past 2\^53", "sqlite": r"past 2\^63"}),
    "nanoseconds": (
        pl.Series(STEPS + 1_760_000_000 * 10**9 - 99).cast(pl.Datetime("ns")),
        dict.fromkeys(("onnx", "postgresql", *WAREHOUSES), "nanoseconds"),
    ),
    "nanoseconds around 1970": (
        pl.Series(STEPS).cast(pl.Datetime("ns", "UTC")),
        dict.fromkeys(("postgresql", *WAREHOUSES), "nanoseconds"),
    ),
    "microseconds": (pl.Series(STEPS + 1_760_000_000 * 10**6 - 99).cast(pl.Datetime("us")), {}),
    "long durations": (
        pl.Series(STEPS + 10**17).cast(pl.Duration("ns")),
        dict.fromkeys((*exports.FORMS, *WAREHOUSES), "nanosecond"),
    ),
}


@pytest.mark.parametrize("name", FINE_COLUMNS)
def test_fine_steps_are_exact_or_refused_by_name(agrees, form, name):
    values, refusals = FINE_COLUMNS[name]
    rows = pl.DataFrame({"fine": values})
    tree = sapwood.DecisionTreeRegressor().fit(rows, STEPS)
    assert tree.get_n_leaves() == len(STEPS)
    if form in refusals:
        with pytest.raises(ExportError, match=refusals[form] + ".*'fine'"):
            agrees(tree, rows)
    else:
        assert agrees(tree, rows).difference == 0


def test_long_integers_as_categories(agrees, form):
    rows = pl.DataFrame({"key": [2**62, 2**62 + 1, 2**62 + 2, None]})
    tree = sapwood.DecisionTreeRegressor(categorical_features=["key"]).fit(rows, [1, 2, 3, 4])
    if form == "onnx":
        with pytest.raises(ExportError, match=r"past 2\^53"):
            agrees(tree, rows)
    else:
        agrees(tree, pl.concat([rows, rows + 3]))


def test_a_column_that_no_tree_tests_stops_nothing(agrees):
    rows = pl.DataFrame({"x": STEPS, "key": 2**62 + STEPS % 2})
    agrees(sapwood.DecisionTreeRegressor().fit(rows, STEPS // 100), rows)


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe", "CET"])
def test_calendar_parts_over_centuries_and_across_changes_of_the_clock(agrees, form, zone):
    rng = np.random.default_rng(0)
    days = ["1883-11-18", "1900-02-28", "2000-02-29", "2024-03-10", "2024-03-31", "2024-04-06", "2024-11-03"]
    days += ["2100-02-28", "2400-02-29", "2499-12-31", "2824-03-10", "9000-12-31"]
    starts = np.array(days, "M8[us]").astype(np.int64)
    around = (starts[:, None] + np.arange(60) * 1800 * 10**6).ravel()
    micros = np.concatenate([around, around - 1000, rng.integers(-4 * 10**15, 3 * 10**16, 500)])
    rows = pl.DataFrame({"at": pl.Series(micros).cast(pl.Datetime("us", zone))})
    schema, trees = infer_schema(as_table(rows)), []
    for feature in range(1, 5):  # a stump for each value of each part, which spells the part out
        for threshold in range(31):
            nodes = make_nodes(
                3,
                feature=[feature, LEAF, LEAF],
                threshold=[threshold] * 3,
                left=[1, 0, 0],
                value_start=[0, 0, 1],
            )
            placed = make_trees(np.zeros(1), 100.0**feature, 0, 1)
            trees.append(
                TreeEnsemble(nodes, placed, np.zeros(0, np.int32), np.array([0.0, 1.0]), np.zeros(1))
            )
    model = FittedModel(schema, (Target(),), TreeScorer(concatenate(trees)))
    if zone and form == "sqlite":
        with pytest.raises(ExportError, match=f"time zones .{zone}.*'at'"):
            agrees(model, rows)
    else:
        assert agrees(model, rows).difference == 0


def test_times_of_day(agrees):
    rows = pl.DataFrame({"at": [datetime.time(hour, 30) for hour in range(24)]})
    agrees(sapwood.DecisionTreeRegressor().fit(rows, range(24)), rows)


SMALL = {
    "tree": {"max_leaf_nodes": 100},
    "forest": {"n_estimators": 6, "max_leaf_nodes": 40},
    "adaboost": {"n_estimators": 12},
    "boosting": {"n_estimators": 12, "early_stopping": False},
    "auto": {"time_limit": 1},
}


@functools.cache
def small_model(table, name):
    X, y = exports.real_rows(table)
    model = exports.fitted(table, name, X[:3000], y[:3000], **SMALL[name])
    if name == "auto":  # a few trees from each part of the blend
        starts = np.linspace(0, model.ensemble.n_trees - 1, 12).astype(int)
        parts = [model.ensemble.select(start, start + 1).scaled(1 / 12) for start in starts]
        model = model.with_ensemble(concatenate(parts))
    return model, exports.with_hard_rows(model, X[-700:], 300)


@run_for_real
@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("table", exports.TABLES)
def test_real_tables(agrees, data, table, name):
    agrees(*small_model(table, name))


@functools.cache
def models_with_extras():
    rng, quick = np.random.default_rng(0), {"n_estimators": 3, "max_leaf_nodes": 3, "early_stopping": False}
    X = pl.DataFrame({"x": rng.normal(size=200), "years": rng.uniform(0.1, 2, 200)})
    counts = rng.poisson(np.exp(X["x"]) * X["years"])
    forest = sapwood.RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, counts > 1)
    forest.calibrate(X, counts > 1).threshold = 0.3
    shifted = sapwood.GradientBoostingClassifier(**quick).fit(X, counts > 1, offset="years")
    shifted.threshold = 0.6
    rate = sapwood.GradientBoostingRegressor(loss="poisson", **quick).fit(X, counts, exposure="years")
    return X, {
        "calibration": forest,
        "offset": shifted,
        "exposure": rate.calibrate(X, counts),
        "ranking": sapwood.GradientBoostingRanker(**quick).fit(X, counts.clip(0, 3), np.arange(200) // 10),
        "survival": sapwood.GradientBoostingSurvival(**quick).fit(X, np.exp(-X["x"]), counts > 0),
    }


@pytest.mark.parametrize("name", ["calibration", "offset", "exposure", "ranking", "survival"])
def test_thresholds_offsets_ranking_and_survival(agrees, name):
    X, models = models_with_extras()
    agrees(models[name], X, interval=0.8 if name == "exposure" else None)
