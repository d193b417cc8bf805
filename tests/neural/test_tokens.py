from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.neural.sequence.vocabulary import UNKNOWN, learn_vocabulary
from sapwood.neural.table.knots import Knots, choose_knots, knot_positions
from sapwood.plots.attention import Attention
from sapwood.plots.embeddings import embeddings_svg

TEXTS = ["walking and talking", "he walked and talked", "they walk and talk"] * 5


def test_the_unit_follows_the_data():
    assert learn_vocabulary(["ACGTTGCA", "GGATCCAA"], None, 512).unit == "characters"
    assert learn_vocabulary(["今天天气很好", "我们去公园"], None, 512).unit == "characters"
    assert learn_vocabulary(TEXTS, None, 512).unit == "subwords"


def test_common_words_are_one_token_and_new_ones_are_known_parts():
    vocabulary = learn_vocabulary(TEXTS, None, 512)
    assert vocabulary.split("Walking AND talked", 9) == [" walking", " and", " talked"]
    parts = vocabulary.split("talkeding", 9)
    assert parts[0] == " talked" and UNKNOWN not in vocabulary.ids(parts)


@given(st.text("abc ,", max_size=30))
def test_subwords_lose_only_spaces(text):
    parts = learn_vocabulary(["aaaa abab, cab"] * 6, "subwords", 512).split(text, 99)
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


def test_knots_stand_on_both_sides_of_a_step_and_not_in_noise():
    random = np.random.default_rng(0)
    X = np.column_stack([np.arange(400.0), random.normal(size=400)])
    dataset = make_dataset(X, X[:, 0] >= 77, None, DatasetOptions(classify=True))
    step, noise = choose_knots(dataset, random)
    assert {76, 77} <= set(step.values) and len(noise.values) == 9


def test_places_interpolate_and_take_infinities_as_ordered_values():
    schema = make_dataset(
        np.arange(4.0)[:, None], np.arange(4.0), None, DatasetOptions(classify=False)
    ).schema
    values = np.array([[-np.inf, -5, 0, 1, 4, 99, np.inf, np.nan]])
    for knots, expected in [
        ([0, 4], [0, 0, 0, 0.25, 1, 1, 1, -1]),
        ([-np.inf, 0, 4, np.inf], [0, 1, 1, 1.25, 2, 2, 3, -1]),
    ]:
        assert knot_positions((Knots(np.array(knots, float)),), schema, values)[:, 0].tolist() == expected


@pytest.mark.parametrize("width", [1, 2, 5])
def test_users_text_stays_text_in_pictures(width):
    words = ["<b>&", '"/><x', "a\x00\u202eb"]
    codes = np.random.default_rng(0).normal(size=(3, width))
    for svg in (Attention(words, np.full((2, 2, 3, 3), 1 / 3)).to_svg(), embeddings_svg(codes, words, "<i>")):
        root = ElementTree.fromstring(svg)
        assert {"<b>&", '"/><x', "a\ufffd\ufffdb"} <= {own.text for own in root.iter()}
        assert {own.tag.split("}")[1] for own in root.iter()} <= {"svg", "g", "rect", "circle", "text"}
