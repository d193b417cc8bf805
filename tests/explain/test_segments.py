"""What is marked in a segment, on known processes."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from sapwood.explain.segments import OTHERS, levels_of, measure_segments
from sapwood.table.columns import Categorical
from sapwood.table.frames import as_column
from tests.metrics.known_rows import KINDS, draw


def marks(rows, codes):
    cells = Categorical(codes, list(range(codes.max() + 1)))
    levels = measure_segments(rows, {"level": cells}, "")["level"]
    return {int(name): level["marked"] for name, level in levels.items() if level["marked"]}


@pytest.mark.parametrize("grouped", [False, True])
def test_chance_marks_any_of_many_levels_at_most_one_time_in_twenty(grouped):
    random, alarms, shares = np.random.default_rng(0), [], 0.75 ** np.arange(12)
    for kind in KINDS * 12:
        signal, _, scored = draw(kind, random, 2000, grouped=grouped, weighted=grouped)
        codes = random.choice(12, 2000, p=shares / shares.sum())
        alarms.append(bool(marks(scored(signal), codes[np.arange(2000) // 20] if grouped else codes)))
    assert np.mean(alarms) <= 0.06


@pytest.mark.parametrize("kind", KINDS)
def test_the_one_level_in_which_the_model_knows_nothing_is_marked(kind):
    signal, noise, scored = draw(kind, np.random.default_rng(0), 20_000)
    codes = np.arange(20_000) // 10 % 5
    found = marks(scored(np.where(codes == 2, noise(), signal)), codes)
    assert [code for code, own in found.items() if "relative_loss" in own] == [2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_level_that_the_model_overrates_is_marked(kind):
    signal, _, scored = draw(kind, np.random.default_rng(0), 20_000)
    codes = np.arange(20_000) % 5
    overrated = 2 * signal if kind == "three classes" else signal + 0.6
    assert "actual" in marks(scored(np.where(codes == 2, overrated, signal)), codes)[2]


def test_one_odd_level_does_not_get_the_others_marked():
    signal, _, scored = draw("two classes", np.random.default_rng(0), 20_000)
    codes = np.arange(20_000) % 4
    found = marks(scored(signal + (codes == 2)), codes)
    assert list(found) == [2] and {"flagged", "false_positive_rate", "false_negative_rate"} < set(found[2])


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_marks_do_not_depend_on_the_size_of_the_target(size):
    signal, noise, scored = draw("number", np.random.default_rng(0), 3000)
    codes = np.arange(3000) % 3
    rows = scored(np.where(codes == 2, noise() + 1, signal))
    scaled = replace(rows, labels=replace(rows.labels, y=rows.labels.y * size), outputs=rows.outputs * size)
    assert marks(scaled, codes) == marks(rows, codes) == {2: ["relative_loss", "actual"]}


def test_a_true_model_is_neither_biased_nor_worse_in_the_bands_of_its_own_signal():
    random, alarms = np.random.default_rng(0), []
    for kind in ["number", "skewed", "counts", "two classes", "survival"] * 12:
        signal, _, scored = draw(kind, random, 4000)
        found = marks(scored(signal), np.searchsorted([-0.8, -0.25, 0.25, 0.8], signal))
        wrong = {"actual", "relative_loss"} if kind == "number" else {"actual"}  # whose noise is even
        alarms.append(any(wrong & set(own) for own in found.values()))
    assert np.mean(alarms) <= 0.07


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["b", "a", None, "missing"], ["a", "b", "missing", "missing (2)"]),
        (["x" * 80 + "1", "x" * 80 + "2"], ["x" * 80 + "1", "x" * 80 + "2"]),
        (list(range(12, 0, -1)), [str(month) for month in range(1, 13)]),
        (list(range(100)), ["0 to 19", "20 to 39", "40 to 59", "60 to 79", "80 to 99"]),
        ([True, False, None], ["False", "True", "missing"]),
        (pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"])), ["low", "high"]),
        (pl.Series([None, None], dtype=pl.Float64), ["missing"]),
    ],
)
def test_levels_are_named_apart_and_hold_each_row_once(cells, names):
    levels = levels_of(as_column(pl.Series(cells), "column"))
    assert list(levels) == names
    assert sorted(np.concatenate(list(levels.values()))) == list(range(len(cells)))


def test_the_rarest_of_many_labels_are_pooled():
    levels = levels_of(as_column(list("aaabbcde"), "column"), 3)
    assert {name: len(rows) for name, rows in levels.items()} == {"a": 3, "b": 2, OTHERS: 3}
