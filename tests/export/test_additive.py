"""An additive model's exports, on tables made up for every kind of column."""

import sqlite3

import numpy as np
import polars as pl
import pytest

from sapwood import SapwoodWarning
from sapwood.export.sql.query import DIALECTS, to_sql
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import AS_UNSEEN, Axis, Term
from sapwood.model.checks import check_model
from sapwood.model.fitted import FittedModel
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import infer_schema
from tests.export.test_agreement import mixed_table
from tests.model.additive.tables import TARGETS, random_model

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def made_up(schema, rows, link, terms):
    """Edges are the rows' own values, so that a test on the wrong side of one shows."""
    rng, block, n_outputs = (
        np.random.default_rng(0),
        encode(schema, rows).block(),
        3 if link == "softmax" else 1,
    )

    def axis(feature):
        if not schema.is_category[feature]:
            return Axis(feature, np.unique(rng.choice(block[feature][np.isfinite(block[feature])], 3)))
        drawn = rng.integers(AS_UNSEEN, 4, schema.category_counts[feature])
        return Axis(
            feature, bands=np.unique([AS_UNSEEN, *drawn], return_inverse=True)[1][1:].astype("i4") - 1
        )

    def term(features):
        axes = tuple(map(axis, features))
        effects = rng.normal(size=(*(own.n_lines for own in axes), n_outputs))
        return Term(axes, effects, np.abs(effects), np.ones(effects.shape[:-1], np.int64))

    scorer = AdditiveScorer(rng.normal(size=n_outputs), tuple(map(term, terms)), link)
    check_model(model := FittedModel(schema, (TARGETS[link],), scorer))
    return model


@pytest.mark.parametrize("link", ["identity", "softmax"])
def test_every_kind_of_term_agrees_on_every_kind_of_column(agrees, link):
    schema, rows = mixed_table()
    plain = [(at,) for at, own in enumerate(schema.features) if own.other is None and own.table is None]
    curves = plain if link == "identity" else plain[:8]
    found = agrees(made_up(schema, rows, link, [*curves, (0, 3), (5, 1), (3, 6)]), rows)
    assert found.difference <= (0 if link == "identity" else 1e-14)


@pytest.mark.parametrize("form", ["duckdb", "sqlite", "onnx"])
def test_hundreds_of_categories_and_long_queries(agrees, monkeypatch):
    monkeypatch.setattr("sapwood.export.sql.terms._MAX_BARE_CONSTANTS", 0)
    rows = pl.DataFrame({"shop": [f"shop {at % 700}" for at in range(1400)], "树": np.arange(1400.0)})
    model = made_up(infer_schema(as_table(rows)), rows, "identity", [(0,), (1,), (1, 0)])
    others = pl.DataFrame({"shop": ["", None, "new"], "树": [1.0, None, 5e3]})
    assert agrees(model, pl.concat([rows[::3], others])).difference == 0


def test_a_large_query_is_measured_in_terms(monkeypatch):
    monkeypatch.setattr(type(DIALECTS["duckdb"]), "large_query", (100, "it is slow"))
    with pytest.warns(SapwoodWarning, match=r"query for 11 terms .* \(n_pairs and max_bands\)"):
        to_sql(random_model(), "t", DIALECTS["duckdb"])


def test_a_term_is_one_flat_case_in_the_users_words():
    rows = pl.DataFrame({"Age (years)": [20, 30, 50], "town": ["York", "York", "Leeds"]})
    by_age = Term(
        (Axis(0, np.array([25.0, 40.0])),), np.arange(4.0)[:, None], np.zeros((4, 1)), np.ones(4, int)
    )
    by_town = Term((Axis(1, bands=np.array([1, 0], "i4")),), by_age.effects / 8, by_age.spread, by_age.rows)
    scorer = AdditiveScorer(np.array([100.0]), (by_age, by_town))
    sql = to_sql(
        FittedModel(infer_schema(as_table(rows)), (TARGETS["identity"],), scorer), "t", DIALECTS["sqlite"]
    )
    assert (
        "100.0 + CASE WHEN age_years_0 IS NULL THEN 3.0 WHEN age_years_0 <= 25.0 THEN 0.0 "
        "WHEN age_years_0 <= 40.0 THEN 1.0 ELSE 2.0 END "
        "+ CASE town_1 WHEN 'Leeds' THEN 0.0 WHEN 'York' THEN 0.125 WHEN '' THEN 0.25 ELSE 0.375 END"
    ) in " ".join(sql.split())
    database = sqlite3.connect(":memory:")
    database.executescript("""CREATE TABLE t ("Age (years)", town); INSERT INTO t VALUES (40, 'Hull')""")
    assert database.execute(sql).fetchall() == [(101.375,)]
    database.close()
