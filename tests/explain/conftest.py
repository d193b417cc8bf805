import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="module")
def houses():
    """A table with every kind of column, and a price that follows from three of them."""
    random, n_rows = np.random.default_rng(0), 400
    size, city = (
        random.uniform(20, 200, n_rows).round(),
        random.choice(["Oslo", "Rome", "Bern", "Pisa"], n_rows),
    )
    day = np.datetime64("2024-01-01") + random.integers(0, 366, n_rows)
    table = pl.DataFrame(
        {
            "id": [f"h{row}" for row in range(n_rows)],
            "size": np.where(random.random(n_rows) < 0.05, np.nan, size),
            "city": city,
            "day": day,
            "noise": random.normal(size=n_rows),
        }
    )
    price = 3 * size + 200 * (city == "Oslo") + 100 * ~np.is_busday(day) + random.normal(0, 5, n_rows)
    return table, pl.Series("price", price)
