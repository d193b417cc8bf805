"""`terms_` and `explain`, against rows that are scored by hand from the bands."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sapwood.explain.additive.terms import Terms
from sapwood.explain.explanation import explain
from sapwood.model.additive.bands import bands_of
from sapwood.model.additive.term import Axis
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import Hints, infer_schema
from tests.model.additive.tables import mixed_rows, random_model

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.UnseenCategoryWarning")

ROWS = mixed_rows(60, 5, towns="abcdefgh")
PARTS = {
    "month": lambda day: day.month,
    "day of month": lambda day: day.day,
    "weekday": lambda day: day.isoweekday(),
}


def line_by_hand(bands, name, row):
    column, _, part = name.removesuffix(")").partition(" (")
    cell, kinds = row[column], [band.kind for band in bands]
    if pd.isna(cell):
        return kinds.index("missing")
    cell = PARTS[part](cell) if part else cell
    for line, band in enumerate(bands):
        is_within = band.kind == "range" and (band.lower is None or band.lower < cell)
        if cell in band.categories or (is_within and (band.upper is None or cell <= band.upper)):
            return line
    return kinds.index("unseen")


def effects_by_hand(term, rows):
    names = term.name.split(" & ")
    axes = term.bands if len(names) == 2 else [term.bands]
    cells = [
        [line_by_hand(*own, row) for own in zip(axes, names, strict=True)] for row in rows.to_dict("records")
    ]
    return term.effects[tuple(np.transpose(cells))]


@pytest.mark.parametrize("link", ["identity", "exp", "logistic", "softmax"])
def test_the_bands_give_each_rows_score(link):
    terms = Terms(model := random_model(link))
    scores = sum((effects_by_hand(term, ROWS) for term in terms), terms.intercept)
    assert np.array_equal(scores, model.scores(ROWS).squeeze())


def test_effects_point_to_the_positive_class():
    model = random_model("logistic")
    model = replace(model, targets=(replace(model.target, positive=0),))
    terms = Terms(model)
    log_odds = sum((effects_by_hand(term, ROWS) for term in terms), terms.intercept)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), model.predict_proba(ROWS)[:, 0])
    assert terms.unit == "log-odds of no" and all((term.spread >= 0).all() for term in terms)
    np.testing.assert_allclose(
        explain(model, ROWS).to_frame()["owner"], effects_by_hand(terms["owner"], ROWS)
    )


@pytest.mark.parametrize("link", ["identity", "softmax"])
def test_explain_gives_a_columns_curves_and_half_of_its_pairs(link):
    terms = Terms(model := random_model(link))
    found = explain(model, ROWS, interactions=True)
    for at, column in enumerate(found.columns):
        shares = [effects_by_hand(own, ROWS) / len(own.columns) for own in terms if column in own.columns]
        np.testing.assert_allclose(found.values[:, at], sum(shares))
    assert np.array_equal(found.base_value, terms.intercept)
    np.testing.assert_allclose(found.interactions[:, 0, 0], effects_by_hand(terms["age"], ROWS))
    np.testing.assert_allclose(2 * found.interactions[:, 2, 0], effects_by_hand(terms["age", "town"], ROWS))
    np.testing.assert_allclose(found.interactions.sum(axis=2), found.values)


def test_terms_are_found_by_name_position_or_pair():
    terms = Terms(random_model())
    assert terms["age"] is terms[0] and terms["age", "town"] is terms["age & town"]
    assert np.array_equal(terms["town", "age"].effects, terms["age", "town"].effects.T)
    assert "joined (month)" in terms and ("owner", "age") not in terms
    assert repr(terms) == "<Terms: 8 curves and 3 pairs>"
    assert all("<table" in own._repr_html_() for own in (terms, *terms))
    with pytest.raises(KeyError, match=r"no term 'incom'.*'income'"):
        terms["incom"]


@pytest.mark.parametrize("link", ["logistic", "softmax"])
def test_the_frame_has_a_line_for_each_effect(link):
    terms = Terms(random_model(link))
    frame = terms.to_frame()
    assert np.array_equal(frame["effect"], np.concatenate([term.effects.ravel() for term in terms]))
    town = terms["town"].to_frame()
    assert town["kind"].unique(maintain_order=True).to_list() == ["categories", "missing", "unseen"]
    assert town["importance"][0] == pytest.approx(
        (town["effect"].abs() * town["rows"]).sum() / town["rows"].sum()
    )
    assert terms["joined"].to_frame()["upper"].dtype == pl.Datetime
    assert ("class" in frame.columns) == (link == "softmax")


MOMENT = datetime.datetime(2024, 7, 1, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("cells", "upper", "label"),
    [
        (pl.Series([0.1, 0.35]), 0.1, "<= 0.1"),
        (pl.Series([2**62 + 1, 2**62 + 3]), 2**62 + 1, f"<= {2**62 + 1}"),
        (pl.Series([90, 200]).cast(pl.Duration("ms")), datetime.timedelta(seconds=0.09), "<= 0.09 s"),
        (
            pl.Series([MOMENT, MOMENT.replace(day=9)]).dt.convert_time_zone("Europe/Paris"),
            MOMENT,
            "<= 2024-07-01 14:00 UTC+02:00",
        ),
    ],
)
def test_bounds_are_in_the_columns_own_units(cells, upper, label):
    schema = infer_schema(as_table(table := pl.DataFrame({"x": cells})))
    first, second, missing = bands_of(schema, Axis(0, encode(schema, table).block()[0, :1]))
    assert (first.lower, first.upper, first.label, second.lower) == (None, upper, label, upper)
    assert missing.kind == "missing"


def test_categories_are_not_taken_for_the_lines_of_missing_and_unseen():
    schema = infer_schema(as_table({"x": ["missing"] * 4 + ["unseen"] * 3 + ["a, b", "a, b", "c"]}))
    labels = [band.label for band in bands_of(schema, Axis(0, bands=np.array([0, 1, 2, 2], "i4")))]
    assert labels == ["'missing'", "'unseen'", "'a, b', c", "missing", "unseen"]


def test_ordered_categories_keep_their_order():
    grades = pd.Categorical(["high", "low", "low", "mid"], ["low", "mid", "high"], ordered=True)
    schema = infer_schema(as_table(pd.DataFrame({"x": grades})), Hints(underived=[0]))
    labels = [band.label for band in bands_of(schema, Axis(0, np.array([1.5])))]
    assert labels == ["low, mid", "high", "missing or unseen"]


@pytest.mark.parametrize("positive", [0, 1])
def test_the_terms_include_a_calibration_as_the_reasons_do(positive):
    model = random_model("logistic")
    model = replace(model, targets=(replace(model.target, positive=positive, calibration=(1.7, -0.4)),))
    terms = Terms(model)
    log_odds = sum((effects_by_hand(term, ROWS) for term in terms), terms.intercept)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), model.predict_proba(ROWS)[:, positive])
    reasons = explain(model, ROWS).to_frame()
    np.testing.assert_allclose(reasons["owner"], effects_by_hand(terms["owner"], ROWS))
