"""The kernels that read windows, on small random panels. `make test-bounds` runs these too."""

from dataclasses import replace

import numpy as np
import pytest

from sapwood.forecast.features.order import COUNT
from sapwood.forecast.features.rows import RowLayout, described, every_step, window_for
from sapwood.forecast.points.naive import seasonal_naive
from sapwood.forecast.points.sampling import even_shares, training_origins
from tests.forecast.panels import make_panel

HORIZON = 5


def random_panel(seed):
    random = np.random.default_rng(seed)
    shape, seasons = (6, int(random.choice([8, 30, 160]))), [(), (2,), (4,), (3, 12), (7, 364)][seed % 5]
    values = random.poisson(random.choice([0.2, 30]), shape) - random.choice([0, 3.0])
    values[random.random(shape) < random.choice([0, 0.3, 0.9])] = np.nan
    numbers = np.where(random.random(shape) < 0.2, np.nan, random.normal(size=shape))
    columns = [numbers, random.integers(-1, 3, shape)]
    ends = random.integers(0, shape[1] - HORIZON + 1, shape[0])
    panel = make_panel(values, HORIZON, seasons, known=columns, past=columns, ends=ends)[0]
    tables = [random.normal(size=size + 1 if size else 0) for size in panel.known.n_categories * 2]
    profile = random.uniform(-1, 1, seasons[0] if seasons and seed % 2 else 0)
    return panel, RowLayout(HORIZON, window_for(seasons), tuple(tables), (1, 7), profile)


def all_origins(panel):
    members = np.repeat(np.arange(panel.n_series), panel.n_history + 1)
    return every_step(members, np.concatenate([np.arange(n + 1) for n in panel.n_history]), HORIZON)


@pytest.mark.parametrize("seed", range(30))
def test_a_row_reads_only_its_own_series_before_its_origin(seed):
    panel, layout = random_panel(seed)
    origins = all_origins(panel)
    rows = described(panel, layout, origins)
    assert np.isfinite(rows.base).all() and np.isfinite(rows.facts).all()
    for line in np.random.default_rng(seed).integers(len(origins.rows), size=10):
        begin = panel.offsets[origins.members[line]]
        origin, positions = begin + origins.rows[line], np.arange(len(panel.values))
        is_history, is_read = ((begin <= positions) & (positions < origin + more) for more in (0, HORIZON))
        other = replace(
            panel,
            values=np.where(is_history, panel.values, 99.0),
            known=replace(panel.known, values=np.where(is_read, panel.known.values, np.float32(2))),
            past=replace(panel.past, values=np.where(is_history, panel.past.values, np.float32(2))),
        )
        for before, after in zip(rows, described(other, layout, origins.take([line])), strict=True):
            np.testing.assert_array_equal(before[line], after[0])
        assert (rows.facts[line, COUNT] > 0) == (~np.isnan(panel.values[is_history])).any()


@pytest.mark.parametrize("seed", range(10))
def test_seasonal_naive_matches_its_definition(seed):
    panel = random_panel(seed)[0]
    origins, season = all_origins(panel), panel.season
    for member, n, naive, change in zip(*origins[:2], *seasonal_naive(panel, origins), strict=True):
        history = panel.values[panel.offsets[member] :][:n]
        known = np.flatnonzero(~np.isnan(history))
        for step in range(HORIZON if len(known) else 0):
            same_phase = known[(n + step - known) % season == 0]
            assert naive[step] == history[(same_phase if len(same_phase) else known)[-1]]
        changes = [abs(history[at] - history[at - season]) for at in known if at - season in known]
        assert change == pytest.approx(np.mean(changes) if changes else np.nan, nan_ok=True)


def test_the_base_forecast_continues_a_line_with_a_season():
    periods = np.arange(65)
    panel, actuals = make_panel(5 + 2 * periods + np.array([3, -1, 0, 8, -4])[periods % 5], HORIZON, (5,))
    rows = described(
        panel,
        RowLayout(HORIZON, 120, (), (), np.empty(0)),
        every_step(np.arange(1), panel.n_history, HORIZON),
    )
    np.testing.assert_allclose(rows.base, actuals, rtol=1e-6)


def test_origins_are_distinct_and_even_over_the_series():
    limits = np.array([0, 1, 2, 50, 90_000, 400_000])
    origins = training_origins(limits, 30, 120, 0)
    assert ((origins.rows > 0) & (origins.rows < limits[origins.members])).all()
    assert len(set(zip(*origins[:2], strict=True))) == len(origins.rows)
    assert set(origins.steps.ravel()) == set(range(1, 31))
    counts = np.bincount(origins.members)
    assert counts[:4].tolist() == [0, 0, 1, 49] and abs(counts[4] - counts[5]) <= 1
    assert even_shares(np.full(10_000, 9), 1000, 0).sum() == pytest.approx(1000, rel=0.1)
