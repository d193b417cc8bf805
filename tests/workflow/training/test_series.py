"""Which tables `train` takes for time series."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from sapwood.files.source import ReadOptions
from sapwood.workflow.tables import open_frame
from sapwood.workflow.training.columns import ColumnOptions
from sapwood.workflow.training.structure.sample import TableSample
from sapwood.workflow.training.structure.series import SeriesLayout, find_series
from sapwood.workflow.training.training_data import load_training

START = date(2020, 1, 6)


def layout_of(table, by_role=None, ignore=()):
    random = np.random.default_rng(0)
    noise = {"y": random.normal(size=len(table)), "promo": random.integers(0, 2, len(table))}
    table = table.with_columns(**{name: own for name, own in noise.items() if name not in table.columns})
    shuffled = open_frame(table.sample(fraction=1, shuffle=True, seed=0), ReadOptions())
    options = ColumnOptions("y", by_role or {}, list(ignore), [], None)
    return find_series(TableSample.of(load_training(shuffled, options, ReadOptions(), False, None)))


def dates(count, step):
    return pl.DataFrame({"when": pl.date_range(START, date(2100, 1, 1), step, eager=True).head(count)})


def panel(count, step, **sizes):
    table = dates(count, step)
    for name, size in sizes.items():
        table = table.join(pl.DataFrame({name: np.arange(size)}), how="cross")
    return table


@pytest.mark.parametrize(
    ("table", "series", "horizon"),
    [
        (dates(36, "1mo"), (), 12),
        (dates(400, "1d").filter(pl.col("when").dt.weekday() < 6), (), 14),
        (panel(60, "1w", store=8), ("store",), 13),
        (panel(60, "1w", store=30).filter(pl.col("when").rank("dense") > pl.col("store")), ("store",), 13),
        (panel(50, "1d", store=20, item=100), ("store", "item"), 14),
        (pl.DataFrame({"when": [f"{2000 + at // 4}-Q{at % 4 + 1}" for at in range(60)]}), (), 4),
        (
            pl.DataFrame({"when": [datetime(2020, 1, 1) + timedelta(hours=at) for at in range(50_000)]}),
            (),
            24,
        ),
    ],
    ids=["months", "business days", "stores", "ragged", "sampled", "quarters", "one long series"],
)
def test_finds_the_time_and_the_series(table, series, horizon):
    assert layout_of(table) == SeriesLayout("when", series, horizon)


def test_the_series_may_be_the_group_or_be_ignored():
    table = panel(60, "1w", store=8)
    assert layout_of(table, {"group": "store", "time": "when"}).series == ("store",)
    assert layout_of(table, ignore=["store"]).series == ("store",)


@pytest.mark.parametrize(("n_rows", "n_days"), [(60, 3000), (200, 300), (3000, 100), (40_000, 700)])
def test_orders_on_random_days_are_no_series(n_rows, n_days):
    random = np.random.default_rng(n_rows)
    orders = {
        "when": np.datetime64(START) + random.integers(0, n_days, n_rows),
        "order": np.arange(n_rows),
        **{
            name: random.integers(0, size, n_rows) for name, size in [("city", 5), ("age", 60), ("user", 900)]
        },
    }
    assert layout_of(pl.DataFrame(orders)) is None


def test_classes_a_few_visits_and_repeated_times_are_no_series():
    weeks = panel(60, "1w", store=8)
    assert layout_of(weeks.with_columns(y=pl.col("store") % 2)) is None
    assert layout_of(panel(4, "1mo", patient=200)) is None
    assert layout_of(pl.concat([weeks, weeks.head(100)])) is None
