from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from sapwood import DataError, GradientBoostingClassifier, GradientBoostingRegressor, SapwoodWarning
from sapwood.data import summaries
from sapwood.data.parts import Parts, ThreadExecutor
from sapwood.data.roles import Roles
from sapwood.estimators.streaming import fit_parts
from sapwood.learn.boosting.engine import builders
from sapwood.table.inference import IDENTIFIER, Hints, Summary, schema_from
from tests.data.streaming.tables import SETTLED, assert_same_model, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

TABLE = mixed_table(1200)
FEATURES = ("x", "late", "city", "shop", "day", "note")
QUICK = {"n_estimators": 4, "max_leaf_nodes": 6, "random_state": 3} | SETTLED


@dataclass
class Frame:
    rows: object

    def read(self, columns):
        return self.rows[list(columns)]


def parts_of(*frames):
    return Parts(
        [Frame(own) for own in frames], [f"part {at}" for at in range(len(frames))], ThreadExecutor(2)
    )


def cut(table, cuts):
    return parts_of(*(table[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(table)], strict=True)))


CASES = {
    "classes": (GradientBoostingClassifier(early_stopping=True, **QUICK), Roles(FEATURES, "grade")),
    "balanced": (
        GradientBoostingClassifier(class_weight="balanced", **QUICK),
        Roles(FEATURES, "grade", "weight"),
    ),
    "a class of no weight": (
        GradientBoostingClassifier(class_weight={"rare": 0}, early_stopping=True, **QUICK),
        Roles(FEATURES, "grade"),
    ),
    "groups": (
        GradientBoostingRegressor(early_stopping=True, subsample=0.7, **QUICK),
        Roles(FEATURES, "amount", "weight", groups="patient"),
    ),
    "groups of text": (
        GradientBoostingClassifier(early_stopping=True, **QUICK),
        Roles(FEATURES, "grade", groups="shop"),
    ),
    "time": (
        GradientBoostingRegressor(loss="huber", early_stopping=True, monotonic_cst={"x": 1}, **QUICK),
        Roles(FEATURES, "amount", time="day"),
    ),
    "declared categories": (
        GradientBoostingRegressor(categorical_features=["patient"], target_statistics=True, **QUICK),
        Roles((*FEATURES, "patient"), "amount"),
    ),
}


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, len(TABLE)), min_size=2, max_size=4).map(sorted), as_pandas=st.booleans())
def test_any_partition_gives_the_model_of_a_plain_fit(case, cuts, as_pandas):
    model, roles = CASES[case]
    table, streamed = TABLE.to_pandas() if as_pandas else TABLE, clone(model)
    weight, groups, time = (name and table[name] for name in (roles.weight, roles.groups, roles.time))
    plain = clone(model).fit(
        table[list(roles.features)], table[roles.target], weight, groups=groups, time=time
    )
    fit_parts(streamed, cut(table, cuts), roles)
    assert_same_model(streamed, plain)


def test_shards_may_cut_through_parts(monkeypatch):
    model, roles = CASES["classes"]
    plain = clone(model).fit(TABLE[list(FEATURES)], TABLE["grade"])
    monkeypatch.setattr(builders, "_MIN_SHARD_CELLS", 1)
    monkeypatch.setattr(builders, "_MAX_CALL_CELLS", 0)
    streamed = clone(model).set_params(n_jobs=5)
    fit_parts(streamed, cut(TABLE, [1, 1, 700]), roles)
    assert_same_model(streamed, plain)


def test_a_part_of_blanks_or_of_no_weight_says_nothing_of_types():
    first = pd.DataFrame({"a": [None, None], "n": [1, 2], "y": [0.0, 1.0], "w": [1, 1]})
    weightless = pd.DataFrame({"a": [7], "n": ["?"], "y": [np.nan], "w": [0]})
    last = pd.DataFrame({"a": ["u", "v"], "n": [0.5, 3], "y": [2.0, 3.0], "w": [1, 2]})
    model = GradientBoostingRegressor(n_estimators=1)
    fit_parts(model, parts_of(first, weightless, last), Roles(("a", "n"), "y", "w"))
    a, n = model.schema_.columns
    assert (a.categories, a.has_missing, n.dtype) == (("u", "v"), True, "float")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"a": ["u", "v"]}, "'a' holds numbers in part 0, but labels in part 1"),
        ({"y": [None, 1.0]}, "In part 1: The target y is missing .* in 1 row"),
        ({"w": [-1, 1]}, "In part 1: The sample weight is negative"),
        ({"g": [None, 1]}, "In part 1: The group is missing in 1 row"),
    ],
)
def test_a_fault_names_its_part(changes, message):
    sound = {"a": [1, 2], "y": [0.0, 1.0], "w": [1, 1], "g": [1, 2]}
    parts = parts_of(pl.DataFrame(sound), pl.DataFrame(sound | changes))
    with pytest.raises(DataError, match=message):
        fit_parts(GradientBoostingRegressor(), parts, Roles(("a",), "y", "w", "g"))


def test_rows_that_change_between_readings_are_refused():
    class Shuffling:
        def read(self, columns):
            return TABLE[list(columns)].sample(fraction=1, shuffle=True, seed=len(columns))

    with pytest.raises(DataError, match="changed between two readings"):
        fit_parts(
            GradientBoostingClassifier(),
            Parts([Shuffling()], ["it"], ThreadExecutor(1)),
            Roles(("x",), "grade"),
        )


def test_identifiers_past_the_limit_are_set_aside_without_being_kept(monkeypatch):
    def merged(repeats):
        counts = (Counter({f"{part}-{n}": repeats for n in range(30)}) for part in range(9))
        parts = (("part", [Summary("string", own.total(), 0, counts=own)]) for own in counts)
        return summaries.merge_summaries(parts, ["id"], Hints())

    monkeypatch.setattr(summaries, "MAX_CATEGORIES", 50)
    assert len(merged(1)[0].counts) == 60
    with pytest.warns(SapwoodWarning):
        assert schema_from(["id"], merged(1), Hints()).columns[0].set_aside == IDENTIFIER
    with pytest.raises(DataError, match="limit of 50 categories"):
        merged(2)
