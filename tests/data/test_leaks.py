import warnings

import numpy as np
import pandas as pd
import pytest

from sapwood import GradientBoostingClassifier, SapwoodWarning
from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.data.leaks import warn_of_leaks

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc"))
amount = np.exp(X["a"] + X["b"]).to_numpy()


def warnings_for(X, y, classify, **options):
    dataset = make_dataset(X, y, None, DatasetOptions(classify))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_of_leaks(dataset, **options)
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (amount * 1.2, amount),
        (-np.log(amount), amount),
        (np.where(amount > 2, "refunded", "kept"), amount > 2),
        (np.where(amount > 2, X["c"], np.nan), amount > 2),
        (amount, np.digitize(amount, [0.5, 2])),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(column, y):
    found = warnings_for(X.assign(later=column), y, y.dtype.kind != "f")
    assert found.startswith("Column 'later' all but gives away")


def test_honest_tables_raise_no_warning():
    assert warnings_for(X, amount, False) == ""
    assert warnings_for(X.assign(id=rng.integers(900, size=2000).astype(str)), amount > 1, True) == ""
    assert warnings_for((X > 0).astype(int), amount > 1, True) == ""  # few rows are possible, so many repeat


def test_duplicates_are_counted_unless_groups_keep_them_together():
    rows = np.append(np.arange(1500), np.arange(500))
    assert warnings_for(X.iloc[rows], amount[rows], False).startswith("25% of the rows are duplicates")
    assert warnings_for(X.iloc[rows], amount[rows], False, by_group=True) == ""


def test_fit_warns():
    with pytest.warns(SapwoodWarning, match="'copy' all but gives away"):
        GradientBoostingClassifier(n_estimators=3, early_stopping=True).fit(
            X.assign(copy=amount > 1), amount > 1
        )


prices = pd.DataFrame(rng.uniform(1, 90, (2000, 40)).round(2)).add_prefix("p")
start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, 2000), "s")
stay = pd.to_timedelta(rng.integers(0, 10**6, 2000), "s")
stays = prices.assign(start=start, end=start + stay)


@pytest.mark.parametrize(
    ("y", "formula"),
    [
        (prices["p3"] + prices["p30"], "'p3' + 'p30'"),
        (prices["p30"] - prices["p3"], "'p30' - 'p3'"),
        ((1.2 * prices["p3"] * prices["p30"]).round(), "'p3' * 'p30'"),
        ((100 * prices["p30"] / prices["p3"]).round(1), "'p30' / 'p3'"),
        ((prices["p3"] + prices["p30"]).where(np.arange(2000) % 50 > 0, 7), "'p3' + 'p30'"),
        (stay.days, "'end' - 'start'"),
        (stay.total_seconds() / 3600, "'end' - 'start'"),
        (stay.days > 7, "'start' - 'end'"),
        (prices["p3"] > prices["p30"], "'p3' - 'p30'"),
    ],
)
def test_two_columns_that_give_the_target_away_are_named(y, formula):
    y = np.asarray(y)
    assert f"as {formula};" in warnings_for(stays, y, y.dtype == bool)


def test_a_target_that_only_depends_on_two_columns_is_no_leak():
    total = (prices["p3"] + prices["p30"]).to_numpy()
    assert warnings_for(stays, total + rng.normal(0, 3, 2000), False) == ""
    assert warnings_for(stays, stay.days + rng.normal(0, 2, 2000), False) == ""
    assert warnings_for(stays, np.where(rng.random(2000) < 0.03, total, 0), False) == ""
