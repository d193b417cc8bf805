import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from sapwood.cli import main


@pytest.fixture
def sapwood(tmp_path, monkeypatch, capsys):
    """Run a command line, split at spaces, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return SimpleNamespace(out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture
def sales(tmp_path):
    """A table, saved as sales.csv, whose two targets follow from its size and city."""
    random = np.random.default_rng(0)
    size, city = random.uniform(1, 99, 200).round(1), random.choice(["Oslo", "Rome", "Zürich"], 200)
    table = pl.DataFrame(
        {
            "id": [f"{row:05}" for row in range(200)],
            "size": size,
            "city": city,
            "day": np.datetime64("2024-01-01") + random.integers(0, 300, 200),
            "price": (size * 10 + 500 * (city == "Oslo")).round(2),
            "sold": np.where(size > 40, "yes", "no"),
        }
    )
    table.write_csv(tmp_path / "sales.csv")
    return table


@pytest.fixture
def train(sapwood):
    quick = "--out m.sapwood --model boosting --set n_estimators=20 --set learning_rate=0.3"
    quick += " --set early_stopping=false"
    return lambda line, *more, **expected: sapwood(f"train {line} {quick}", *more, **expected)
