"""The pictures of terms, read back from their marks through the labels on their own axes."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from sapwood import SettingError
from sapwood.explain.additive.terms import Terms
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import Axis, Term
from sapwood.model.fitted import FittedModel
from sapwood.plots.terms.frame import clipped_apart, room_for
from sapwood.plots.terms.panels import term_panels
from sapwood.table.schema import Column, Feature, Schema
from tests.export.awkward import awkward_model
from tests.model.additive.tables import TARGETS, random_model


def model_of(columns, terms, link="identity", **target):
    schema = Schema(tuple(columns), tuple(map(Feature, range(len(columns)))), named=True)
    return FittedModel(
        schema, (replace(TARGETS[link], **target),), AdditiveScorer(np.zeros(1), tuple(terms), link)
    )


def curve_model(edges, rows, link="identity", **target):
    effects = np.append(np.linspace(-1, 1.5, len(rows)), 0)[:, None]
    term = Term((Axis(0, np.asarray(edges, float)),), effects, np.full_like(effects, 0.1), np.append(rows, 0))
    return model_of([Column("size", "number", "float")], [term], link, **target)


def drawn(model):
    [panel] = term_panels(model, model.scorer.terms[-1:])
    return panel, ElementTree.fromstring(panel.to_svg())


def numbers_in(svg, classes, attribute="d"):
    return np.array(re.findall(r"-?[\d.]+", svg.find(f"*[@class='{classes}']").get(attribute)), float)


def reading(svg, anchor, coordinate, warp=np.asarray):
    """From pixels to values, by the first and the last label of an axis."""
    labels = [
        own for own in svg.findall(f"text[@text-anchor='{anchor}']") if re.fullmatch(r"\W?[\d.]+", own.text)
    ]
    labels = [own for own in labels if own.text[0] not in ">\N{LESS-THAN OR EQUAL TO}"]
    places = [float(own.get(coordinate)) - 4 * (coordinate == "y") for own in labels]
    values = warp([float(own.text.lstrip("\N{MULTIPLICATION SIGN}")) for own in labels])
    return np.polynomial.Polynomial.fit(places, values, 1)


@pytest.mark.parametrize("link, positive", [("identity", 1), ("exp", 1), ("logistic", 1), ("logistic", 0)])
def test_a_curve_and_its_band_stand_where_the_axes_say(link, positive):
    model = curve_model(edges := np.arange(10, 130, 10), np.full(13, 50), link, positive=positive)
    _, svg = drawn(model)
    up, across = (
        reading(svg, "end", "y", np.log if link == "exp" else np.asarray),
        reading(svg, "middle", "x"),
    )
    effects = Terms(model)["size"].effects[:-1]
    x, y = numbers_in(svg, "line c0")[:-1].reshape(-1, 2).T
    np.testing.assert_allclose(up(y[::2]), effects, atol=0.002)
    np.testing.assert_allclose(across(x[2::2]), edges, atol=0.05)
    lower, upper = up(numbers_in(svg, "band c0", "points")[1::2]).reshape(2, -1)
    np.testing.assert_allclose([lower[::2], upper[::-2]], [effects - 0.196, effects + 0.196], atol=0.002)


def test_the_bars_beneath_are_as_tall_as_the_bands_have_rows():
    _, svg = drawn(curve_model([1, 2, 50, 900], rows := [100, 400, 30, 200, 60]))
    _, top, _, bottom, _ = numbers_in(svg, "rows").reshape(-1, 5).T
    np.testing.assert_allclose((bottom - top) / (bottom - top).max(), np.array(rows) / 400, atol=0.01)


@pytest.mark.parametrize(
    "values, scale",
    [
        (lambda normal: normal, ""),
        (lambda normal: np.exp(3 * normal), "Log scale."),
        (lambda normal: np.sinh(5 * normal), "Bands drawn equally wide."),
    ],
)
def test_most_rows_get_room_however_skewed_the_column_is(values, scale):
    edges = np.quantile(values(np.random.default_rng(0).normal(size=5000)), np.arange(1, 100) / 100)
    panel, svg = drawn(curve_model(edges, np.full(100, 50)))
    x = numbers_in(svg, "line c0")[:-1:4]
    assert x[75] - x[25] > 0.2 * np.ptp(x) and panel.caption.partition(". ")[2] == scale


def test_a_heat_map_shows_each_cells_effect_in_its_place():
    effects, rows = np.arange(-6.0, 6).reshape(4, 3, 1), np.ones((4, 3), np.int64)
    rows[1, 1] = 0
    term = Term((Axis(0, np.array([1.0, 2])), Axis(1, np.array([5.0]))), effects, effects * 0, rows)
    _, svg = drawn(model_of([Column(name, "number", "float") for name in "ab"], [term]))
    cells = sorted(
        (-float(own.get("y")), float(own.get("x")), own.text) for own in svg.findall("*[@class='ink']")
    )
    assert [float(text) for *_, text in cells] == effects[rows > 0].ravel().tolist()
    assert len(numbers_in(svg, "rows")) == 5  # one dot, for the cell without rows


def test_thousands_of_categories_show_the_commonest():
    names = tuple(f"town {at}" for at in range(5000))
    effects, rows = np.random.default_rng(0).normal(size=(5002, 1)), np.append(np.arange(5000, 0, -1), [0, 0])
    term = Term((Axis(0, bands=np.arange(5000, dtype=np.int32)),), effects, effects**2, rows)
    svg = Terms(model_of([Column("town", "category", "string", names)], [term])).plot().svg
    assert set(re.findall(r">(town \d+)<", svg)) == set(names[:100]) and "of 5,000" in svg


def test_long_labels_stay_different():
    labels = [f"Residential_{word}_Density" for word in ("Low", "Medium", "High")]
    short = clipped_apart([*labels, "Farm"], 12)
    assert len(set(short)) == 4 and max(map(len, short)) == 12 and "Low" in short[0]


def test_a_wide_table_shows_its_most_important_terms():
    [term] = curve_model([1, 2, 3], [5] * 4).scorer.terms
    terms = [
        replace(term, axes=(replace(term.axes[0], feature=at),), effects=term.effects * at)
        for at in range(500)
    ]
    svg = Terms(model_of([Column(f"c{at}", "number", "float") for at in range(500)], terms)).plot().svg
    assert re.findall(r">c(\d+)<", svg) == list(map(str, range(499, 469, -1))) and "30 of 500 terms" in svg


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("link", TARGETS)
def test_every_kind_of_term_draws(link):
    for terms in (Terms(random_model(link)), Terms(awkward_model(link))):
        for plot in (terms.plot(), terms[0].plot(), terms[-1].plot()):
            assert (
                not re.search(r"\bnan\b|\binf\b", plot.svg) and ElementTree.fromstring(plot.svg) is not None
            )
        assert {own.text for own in ElementTree.fromstring(terms.plot().svg).iter()} >= set(terms.names)


def test_output_chooses_one_of_many_classes():
    terms = Terms(random_model("softmax"))
    assert "the score of b" in terms["age"].plot(output="b").svg
    with pytest.raises(SettingError, match="output must be one of 'a', 'b'"):
        terms.plot(output="z")


def test_the_names_of_the_open_bands_stay_inside_the_picture():
    panel, svg = drawn(curve_model(123456789.25 + np.arange(12), np.array([500, *[50] * 11, 500])))
    ends = [text for text in svg.iter("text") if text.text[0] in ">\N{LESS-THAN OR EQUAL TO}"]
    assert len(ends) == 2
    for text in ends:
        half = room_for([text.text]) / 2
        assert half - 0.1 <= float(text.get("x")) < panel.width - half - 2
