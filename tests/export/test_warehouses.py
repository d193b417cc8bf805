"""Quoting, types and limits in Spark, BigQuery and Snowflake. `test_agreement.py` checks their answers."""

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import sapwood
from sapwood import ExportError, SapwoodWarning
from sapwood.export.sql.query import DIALECTS
from tests.export.translated import TRANSLATED, translated

WAREHOUSES = ("spark", *TRANSLATED)
NAMES = ["it's ", "value_0 ", "größe --"]
WORDS = ["it's", "'; --", "back\\", "\\'", '"q"', "`", "${java:home}", "$$", "{0}", "a\r\nb", "🌳", "text_0"]


def tree_on(**columns):
    """A tree that predicts each row's position."""
    rows = pl.DataFrame(columns)
    return sapwood.DecisionTreeRegressor().fit(rows, np.arange(rows.height))


def run(dialect, view, tree):
    with duckdb.connect() as database:
        database.execute(f"CREATE VIEW t AS {view}")
        sql = tree.to_sql("t", dialect)
        return database.execute(translated(dialect, sql) if dialect in TRANSLATED else sql).fetchall()


@pytest.mark.parametrize("form", TRANSLATED)
def test_names_categories_and_labels_stay_text(agrees):
    rows = pl.DataFrame({"".join(NAMES): WORDS[:4] * 2, "b": WORDS[4:]})
    agrees(sapwood.DecisionTreeRegressor().fit(rows[:, :1], range(8)), rows)
    agrees(sapwood.DecisionTreeRegressor().fit(rows[:, 1:], range(8)), rows)
    agrees(sapwood.DecisionTreeClassifier().fit(rows[:, 1:], WORDS[:4] * 2), rows)


@pytest.mark.parametrize("dialect", WAREHOUSES)
def test_a_table_is_named_by_a_path(dialect):
    query = sqlglot.parse_one(tree_on(x=[1, 2]).to_sql("rows", dialect, schema="my-project.sales"), dialect)
    assert ("my-project", "sales", "rows") in [(t.catalog, t.db, t.name) for t in query.find_all(exp.Table)]


@pytest.mark.parametrize(
    ("dialect", "columns", "message"),
    [
        ("spark", {"${x}": [1, 2]}, "would expand a variable"),
        ("bigquery", {"a`b": [1, 2]}, "the name 'a`b'"),
        ("bigquery", {"a\\": [1, 2]}, "the name"),
        ("bigquery", {"x": ["a\0", "b"]}, "the text"),
        ("snowflake", {"x" * 256: [1, 2]}, "255 characters"),
    ],
)
def test_names_that_a_database_cannot_hold_are_refused(dialect, columns, message):
    with pytest.raises(ExportError, match=message):
        tree_on(**columns).to_sql("t", dialect)


def test_bigquery_respells_result_columns_and_warns_of_input_columns():
    tree = sapwood.DecisionTreeClassifier().fit({"emp.rate": [1, 2]}, ["n/a", "1.5"])
    with pytest.warns(SapwoodWarning, match=r"cannot have a column named 'emp\.rate'"):
        query = sqlglot.parse_one(tree.to_sql("t", "bigquery"), "bigquery")
    assert query.named_selects == ["prediction", "probability_1_5", "probability_n_a"]
    tree = sapwood.DecisionTreeClassifier().fit({"x": [1, 2, 3]}, ["<5 m²", "é±1", "👍£"])
    query = sqlglot.parse_one(tree.to_sql("t", "bigquery"), "bigquery")
    assert query.named_selects[1:] == ["probability_<5 m²", "probability_é_1", "probability___"]


@pytest.mark.parametrize("dialect", WAREHOUSES)
def test_free_text_is_refused_by_name(dialect):
    tree = sapwood.DecisionTreeRegressor(text_features=["note"]).fit({"note": ["a b", "c"] * 9}, [0, 1] * 9)
    with pytest.raises(ExportError, match=r"cannot hold the features of free text.*'note'"):
        tree.to_sql("t", dialect)


@pytest.mark.parametrize("dialect", ["duckdb", *TRANSLATED])
def test_a_type_error_names_a_cast_that_works(dialect):
    tree = tree_on(x=["No", "Yes"])
    with pytest.raises(duckdb.Error, match="must hold text") as caught:
        run(dialect, "SELECT true AS x", tree)
    cast = "CASE " + str(caught.value).split("CASE ")[1].split(" END")[0].replace("`", '"') + " END"
    assert run(dialect, f"SELECT {cast} AS x FROM (SELECT true AS x)", tree) == [(1,)]
    with pytest.raises(duckdb.Error, match=r"CAST\(.x. AS (VARCHAR|STRING)\)"):
        run(dialect, "SELECT 1e0 AS x", tree_on(x=["a", "1.0"]))


@pytest.mark.parametrize("dialect", TRANSLATED)
def test_a_column_that_lost_its_time_zone_is_an_error(dialect):
    tree = tree_on(x=pl.Series([0, 10**10]).cast(pl.Datetime("us", "Europe/Oslo")))
    with pytest.raises(duckdb.Error, match=r"with a time zone.*CAST\(.x. AS TIMESTAMP"):
        run(dialect, "SELECT timestamp '2024-01-01' AS x", tree)


def tree_with_a_query_of(n_bytes):
    return tree_on(x=["a", "b" * n_bytes])


@pytest.mark.parametrize(
    ("dialect", "limit", "reason"),
    [("duckdb", 10**6, "slow to plan"), ("snowflake", 10**6, "retry"), ("bigquery", 2**18, "in a view")],
)
def test_a_large_query_is_warned_of_with_the_remedy(dialect, limit, reason, recwarn):
    tree_with_a_query_of(limit - 2000).to_sql("t", dialect)
    assert not [own for own in recwarn if "query" in str(own.message)]
    with pytest.warns(SapwoodWarning, match=f"{reason}.*--model boosting"):
        tree_with_a_query_of(limit).to_sql("t", dialect)


def test_bigquery_refuses_a_query_past_its_length():
    with pytest.raises(ExportError, match=r"1\.0 MB, but BigQuery takes at most 1,048,576.*--model boosting"):
        tree_with_a_query_of(2**20).to_sql("t", "bigquery")


def test_depth_is_refused_or_warned_of(monkeypatch):
    monkeypatch.setattr("sapwood.export.sql.scores._TERMS_PER_STEP", 1)
    x, n_trees = np.arange(100.0), DIALECTS["spark"].max_steps
    model = sapwood.GradientBoostingRegressor(n_estimators=n_trees, max_leaf_nodes=2, early_stopping=False)
    model.fit({"x": x}, np.sin(x / 9))
    with pytest.raises(ExportError, match=f"Spark.*nest {n_trees + 1} SELECTs"):
        model.to_sql("t", "spark")
    for dialect in TRANSLATED:
        with pytest.warns(SapwoodWarning, match="may find too complex"):
            model.to_sql("t", dialect)


def test_snowflake_refuses_a_median_of_many_trees():
    with pytest.raises(ExportError, match="median of more than 200 trees"):
        DIALECTS["snowflake"].median(["vote"] * 201, [1] * 201, 101)
