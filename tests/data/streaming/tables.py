"""A table with every kind of column, and what it means for two models to be the same."""

import itertools

import numpy as np
import polars as pl

from sapwood.model.file.records import to_plain

# Early stopping with no search over options, which would grow thousands of trees.
SETTLED = {"learning_rate": 0.3, "column_pairs": False, "validation_fraction": 0.2}


def mixed_table(n_rows=3000):
    """A class and a category are absent from most parts, and a column is blank in the first."""
    random = np.random.default_rng(0)
    x, shop = random.normal(size=n_rows), random.integers(0, 300, n_rows)
    city = np.where(np.arange(n_rows) > 0.9 * n_rows, "Lima", random.choice(["Oslo", "Rome"], n_rows))
    amount = x + np.sin(shop) + (city == "Oslo") + random.normal(size=n_rows) / 3
    table = pl.DataFrame(
        {
            "x": x,
            "late": np.where(np.arange(n_rows) < n_rows // 3, np.nan, amount + random.normal(size=n_rows)),
            "city": city,
            "shop": [f"s{code}" for code in shop],
            "day": np.datetime64("2024-01-01", "us")
            + random.integers(0, 9000, n_rows) * np.timedelta64(1, "h"),
            "note": [f"n{row}" for row in range(n_rows)],
            "weight": random.uniform(0.1, 3, n_rows) * (random.random(n_rows) > 0.1),
            "patient": random.integers(0, 80, n_rows),
            "amount": amount,
            "grade": np.where((city == "Lima") & (x > 0), "rare", np.where(amount > 0.5, "high", "low")),
        }
    )
    return table.fill_nan(None)


def write_parts(table, folder, cuts):
    bounds = [0, *cuts, len(table)]
    for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
        table[start:stop].write_parquet(folder / f"part-{number:02}.parquet")
    return sorted(folder.glob("part-*.parquet"))


def assert_same_model(one, other):
    for part in ("schema", "targets", "ensemble", "intervals"):
        np.testing.assert_equal(to_plain(getattr(one.model_, part)), to_plain(getattr(other.model_, part)))
    assert one.model_.facts.summary == other.model_.facts.summary
