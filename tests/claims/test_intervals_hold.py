"""Scores, intervals and quantiles, for every regressor and kind of table, against fresh rows."""

import functools

import numpy as np
import pytest
from scipy.stats import poisson

import sapwood
from tests.claims import processes
from tests.claims.processes import OTHERS, SELF_VALIDATING, draw, make

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

KINDS = [
    "independent",
    "grouped",
    "dated",
    "copied",
    "quiet_categories",
    "uneven_noise",
    "weighted",
    "capped",
]
CASES = [(family, kind) for family in SELF_VALIDATING for kind in KINDS]
CASES += [(family, "exposed") for family in ("Auto", "GradientBoosting")]
# How far coverage may be from 90%. Groups and spans of time are fewer than rows, and counts come in steps.
MARGINS = {"grouped": (0.05, 0.06), "copied": (0.04, 0.06), "dated": (0.07, 0.1), "capped": (0.04, 0.07)}


@functools.cache
def fitted(family, kind):
    rows, fresh = draw(getattr(processes, kind))
    model = make(family, **{"loss": "poisson"} if kind == "exposed" else {})
    return model.fit(rows.X, rows.y, **rows.inputs), rows, fresh


def is_inside(model, fresh):
    lower, upper = model.predict_interval(fresh.X, 0.9).T
    return (lower <= fresh.y) & (fresh.y <= upper)


def check_coverage(model, fresh, kind):
    under, over = MARGINS.get(kind, (0.04, 0.05))
    assert 0.9 - under <= np.average(is_inside(model, fresh), weights=fresh.weights) <= 0.9 + over


@pytest.mark.parametrize(("family", "kind"), CASES)
def test_intervals_cover_what_they_say(family, kind):
    model, _, fresh = fitted(family, kind)
    check_coverage(model, fresh, kind)
    if fresh.hard is not None:
        assert is_inside(model, fresh)[fresh.hard].mean() > 0.76


@pytest.mark.parametrize("kind", ["independent", "grouped", "dated", "weighted"])
@pytest.mark.parametrize("family", OTHERS)
def test_the_intervals_that_train_adds_cover_what_they_say(family, kind):
    rows, fresh = draw(getattr(processes, kind))
    table, roles = rows.X | {"y": rows.y}, {}
    for keyword, name in {"group": "groups", "weight": "sample_weight", "time": "time"}.items():
        if (given := rows.inputs.get(name)) is not None:
            roles[keyword] = given if isinstance(given, str) else keyword
            table |= {} if isinstance(given, str) else {keyword: given}
    model = sapwood.train(table, "y", model=make(family), **roles).model
    assert np.average(is_inside(model, fresh), weights=fresh.weights) > (0.8 if kind == "grouped" else 0.84)


@pytest.mark.parametrize("kind", ["independent", "grouped", "copied", "quiet_categories", "weighted"])
def test_autos_leaderboard_does_not_flatter(kind):
    model, _, fresh = fitted("Auto", kind)
    found = np.sqrt(np.average((model.predict(fresh.X) - fresh.y) ** 2, weights=fresh.weights))
    assert found < 1.15 * model.leaderboard_[0].loss


@pytest.mark.parametrize("kind", ["grouped", "copied", "dated"])
@pytest.mark.parametrize("family", ["RandomForest", "Bagging"])
def test_out_of_bag_scores_and_quantiles_are_for_new_groups_and_later_rows(family, kind):
    rows, fresh = draw(getattr(processes, kind))
    model = make(family, oob_score=True, **{"keep_targets": True} if family == "RandomForest" else {})
    model.fit(rows.X, rows.y, **rows.inputs)
    claimed, found = (
        np.sqrt(np.nanmean(errors**2))
        for errors in (model.oob_prediction_ - rows.y, model.predict(fresh.X) - fresh.y)
    )
    assert 0.7 < claimed / found < 1.2
    if family == "RandomForest":
        lower, upper = model.predict_quantiles(fresh.X, [0.05, 0.95]).T
        assert np.mean((lower <= fresh.y) & (fresh.y <= upper)) > 0.83


def test_a_bag_holds_whole_groups_and_is_saved(tmp_path):
    model, rows, _ = fitted("RandomForest", "grouped")
    model.save(tmp_path / "m")
    drawn, groups = sapwood.load(tmp_path / "m").estimators_samples_[0], rows.inputs["groups"]
    assert set(drawn) == set(np.flatnonzero(np.isin(groups, groups[drawn]))) != set(range(len(groups)))
    with pytest.raises(sapwood.SettingError, match="groups must be the same"):
        sapwood.load(tmp_path / "m").set_params(warm_start=True, n_estimators=41).fit(rows.X, rows.y)


@pytest.mark.parametrize("family", SELF_VALIDATING)
def test_bounds_stay_within_the_targets_limits(family):
    model, _, fresh = fitted(family, "capped")
    bounds = model.predict_interval(fresh.X, 0.95)
    assert (bounds.min(), bounds.max()) == (0, 0.8)


@pytest.mark.parametrize("family", ["Auto", "GradientBoosting"])
def test_quantiles_of_a_count_are_near_the_true_whole_numbers(family):
    model, _, fresh = fitted(family, "exposed")
    found = model.predict_quantiles(fresh.X, [0.1, 0.9])
    true = poisson.ppf([0.1, 0.9], (20 * fresh.X["years"] * np.exp(fresh.X["a"] / 3))[:, None])
    assert (found == found.round()).all() and np.median(np.abs(found - true)) <= 1.5


def test_a_rare_counts_interval_covers_the_riskiest_rows_too():
    random = np.random.default_rng(0)
    risk = random.normal(size=(6000, 1))
    counts = random.poisson(0.06 * np.exp(risk[:, 0]))
    model = make("GradientBoosting", loss="poisson").fit(risk, counts)
    lower, upper = model.predict_interval(risk).T
    means = 0.06 * np.exp(risk[:, 0])
    assert (
        (lower == 0).all() and np.quantile(poisson.cdf(upper, means), 0.01) > 0.85 and np.median(upper) <= 1
    )


@pytest.mark.parametrize("kind", ["grouped", "dated", "weighted"])
def test_calibrate_takes_groups_time_and_weights(kind):
    rows, fresh = draw(getattr(processes, kind))
    order = np.argsort(rows.inputs["groups"]) if kind == "grouped" else np.arange(len(rows.y))
    first, second = np.array_split(order, [2 * len(order) // 5])

    def part(at):
        inputs = {name: own if isinstance(own, str) else own[at] for name, own in rows.inputs.items()}
        return {"X": {name: own[at] for name, own in rows.X.items()}, "y": rows.y[at], **inputs}

    model = make("GradientBoosting", n_estimators=40).fit(**part(first)).calibrate(**part(second))
    check_coverage(model, fresh, kind)


def test_a_model_that_never_reads_the_time_still_covers_the_next_rows():
    rows, fresh = draw(processes.dated)
    days = rows.X.pop("day")
    assert is_inside(make("GradientBoosting").fit(rows.X, rows.y, time=days), fresh).mean() > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_a_trend_may_carry_the_target_through_zero(sign):
    rows, fresh = draw(processes.dated)
    shift = rows.y.min() - 0.1
    model = make("GradientBoosting").fit(rows.X, sign * (rows.y - shift), time="day")
    fresh.y = sign * (fresh.y - shift)
    assert (sign * fresh.y < 0).any() and is_inside(model, fresh)[sign * fresh.y < 0].mean() > 0.5


def test_a_date_with_no_trend_leaves_intervals_as_narrow_years_later():
    rows, fresh = draw(processes.independent)
    model = make("GradientBoosting").fit(rows.X | {"week": np.arange(1200) // 4}, rows.y, time="week")
    fresh.X["week"] = np.full(len(fresh.y), 400)
    check_coverage(model, fresh, "independent")


@pytest.mark.parametrize("kind", ["dated", "uneven_noise", "capped"])
def test_intervals_are_saved_whole(kind, tmp_path):
    model, _, fresh = fitted("GradientBoosting", kind)
    model.save(tmp_path / "m")
    assert np.array_equal(
        sapwood.load(tmp_path / "m").predict_interval(fresh.X), model.predict_interval(fresh.X)
    )


def test_validation_rows_that_lack_a_time_still_give_usable_intervals():
    rows, fresh = draw(processes.dated)
    days = fresh.X["day"].copy()
    days[0] = np.datetime64("NaT")
    model = make("GradientBoosting").fit(
        rows.X, rows.y, time="day", X_val=fresh.X | {"day": days}, y_val=fresh.y
    )
    assert is_inside(model, fresh).mean() > 0.8
    assert np.abs(model.predict_interval(fresh.X) - fresh.y[:, None]).max() < 40
