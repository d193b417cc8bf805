import datetime
import zoneinfo
from dataclasses import replace

import numpy as np
import pytest

import sapwood
from sapwood.estimators.inspection.probing import probe_of
from sapwood.explain.cells import cell_texts, groups_of, percent, rounded
from sapwood.explain.reasons import drivers_of, effects_on, reasons_for
from sapwood.model.scorer import Scorer
from sapwood.table.frames import as_column

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")


def effects(estimator, X, rows, model=True):
    probe, _ = probe_of(estimator, X)
    fitted = estimator.model_ if model else replace(estimator.model_, scorer=Scorer())  # as if without trees
    return effects_on(fitted, fitted.target, probe.take(np.array(rows)), probe)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_steps_lead_to_the_odds_of_the_positive_or_the_predicted_class(houses, n_classes):
    X, price = houses
    model = sapwood.GradientBoostingClassifier(n_estimators=10).fit(X, price.rank() * n_classes // 401)
    for row, chances in enumerate(model.predict_proba(X[:8])):
        reasons, (second, first) = reasons_for(effects(model, X, [row]), 1), np.argsort(chances)[-2:]
        if n_classes == 2:
            first, second = int(model.pos_label_), 1 - int(model.pos_label_)
        assert reasons.heading == f"Effect on {first} rather than {second}, in log-odds"
        start, end = (float(text.split()[0]) for text in (reasons.start, reasons.end))
        assert end == pytest.approx(np.log(chances[first] / chances[second]), abs=0.01)
        assert start + sum(step.amount for step in reasons.steps) == pytest.approx(end, abs=0.02)


def test_effects_are_told_in_the_users_terms():
    X, y = {"city": ["Oslo", "Rome"] * 10, "noise": [1, 1, 2, 2] * 5}, [3000, 1000] * 10
    model = sapwood.DecisionTreeRegressor().fit(X, y)
    reasons = reasons_for(effects(model, X, [0]), 5)
    assert (reasons.prediction, reasons.start, reasons.end) == ("3,000", "2,000", "3,000")
    assert reasons.steps == [("city", "Oslo", pytest.approx(1000), "+1,000")]
    expected = [("city", pytest.approx(1000), "1,000", "y", "Oslo (+1,000)", "Rome (-1,000)")]
    assert drivers_of(effects(model, X, range(20)), 5) == expected
    assert drivers_of(effects(model, X, range(20), model=False), 5) == expected


def test_an_unseen_category_is_shown_as_it_was_given(houses):
    X, y = houses
    model = sapwood.DecisionTreeRegressor().fit(X, y)
    steps = reasons_for(effects(model, [X.row(0, named=True) | {"city": "Lima", "size": None}], [0]), 5).steps
    assert {("city", "Lima"), ("size", "missing")} <= {step[:2] for step in steps}


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([2**62 + 1, None], [str(2**62 + 1), "missing"]),
        ([0.1 + 0.2, 1.76e9 + 77, np.inf], ["0.3", "1760000077", "inf"]),
        (["missing", "x" * 99], ["'missing'", "x" * 59 + "…"]),
        (
            [datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 10)],
            ["2024-01-31", "2024-01-31 10:00"],
        ),
        (
            [datetime.datetime(2024, 7, 1, 9, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))],
            ["2024-07-01 09:30"],
        ),
        (np.array(["12000-01-01", "NaT"], "M8[s]"), ["12000-01-01T00:00:00", "missing"]),
        ([datetime.timedelta(minutes=90)], ["1:30:00"]),
    ],
)
def test_cells_as_text(values, texts):
    assert cell_texts(as_column(values, "x"), range(len(values))) == texts


def test_rounding_hides_neither_a_doubt_nor_a_small_step():
    assert [percent(share) for share in (0, 1e-9, 0.25, 0.9999, 1)] == [
        "0%",
        "<0.1%",
        "25%",
        ">99.9%",
        "100%",
    ]
    assert (rounded(1e9 + 0.25, 1), rounded(-1e-9, 1), rounded(1.234e-9)) == (
        "1,000,000,000.25",
        "0.00",
        "1.23e-09",
    )


def test_a_pile_of_one_value_is_a_group_of_its_own():
    codes, names = groups_of(as_column([0] * 80 + list(range(1, 21)) + [None], "x"), 4)
    assert names == ["0", "1 to 20", "missing"] and np.bincount(codes).tolist() == [80, 20, 1]
