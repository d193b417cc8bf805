import re
from xml.etree import ElementTree

import numpy as np
import pytest

from sapwood.plots import marks
from sapwood.plots.axes import Axis, label_axis, number_axis
from sapwood.plots.canvas import Canvas
from sapwood.plots.document import standalone_svg
from sapwood.plots.inline import Chart, Series
from sapwood.plots.standalone import canvas_for, plot_of

CANVAS = Canvas(Axis("", 10, 20, []), Axis("", -1, 1, []), left=100, right=300, top=50, bottom=150)


def points_of(path):
    steps = ElementTree.fromstring(path).get("d")
    return np.array(re.findall(r"[ML](\S+) ([^Lh]+)", steps), float)


def test_values_become_pixels_and_those_that_are_not_finite_are_left_out():
    x, y = [10, 15, np.nan, 12, 20], [-1, 0.5, 0, np.inf, 1]
    expected = [[100, 150], [200, 75], [300, 50]]
    assert points_of(CANVAS.line(x, y)).tolist() == expected
    dots = ElementTree.fromstring(CANVAS.dots(x, y, 2, list("abcde")))
    assert [[float(dot.get("cx")), float(dot.get("cy"))] for dot in dots] == expected
    assert [dot.get("fill") for dot in dots] == list("abe")


def test_a_long_line_keeps_its_shape_in_fewer_points():
    x = np.linspace(10, 20, 50_000)
    across, down = points_of(CANVAS.line(x, np.sin(x))).T
    assert len(across) <= 400 and (across[0], across[-1]) == (100, 300)
    assert np.abs(np.interp(20 * x - 100, across, down) - (100 - 50 * np.sin(x))).max() < 0.5


def in_a_page(words):
    series = [Series(np.zeros(1), np.zeros(1), "dots", name=words)]
    return Chart(words, words, number_axis(words, [0]), label_axis([words]), series).to_svg()


def on_its_own(words):
    return plot_of(canvas_for(number_axis(words, [0]), label_axis([words])), words, words, []).svg


def as_a_tooltip(words):
    return standalone_svg(10, 10, words, [marks.tooltip([words])])


@pytest.mark.parametrize("draw", [in_a_page, on_its_own, as_a_tooltip])
def test_text_stays_text(draw):
    root, shown = ElementTree.fromstring(draw('"><b>&\x00\u202e')), '"><b>&\ufffd\ufffd'
    assert root.get("aria-label") == shown and shown in [element.text for element in root]
    assert [element.tag for element in root.iter()] == [
        element.tag for element in ElementTree.fromstring(draw("plain")).iter()
    ]


def test_wide_characters_get_the_room_of_two_letters():
    x = number_axis("", [0])
    assert canvas_for(x, label_axis(["東京都"])).left == canvas_for(x, label_axis(["Madrid"])).left
