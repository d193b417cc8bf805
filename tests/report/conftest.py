import datetime
import warnings
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import sapwood

MARKUP = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</svg></style>{{ 7*7 }}\x1b[31m\u202e",
]


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings(action="ignore", category=sapwood.SapwoodWarning):
        yield


@pytest.fixture(scope="session")
def pages():
    """Reports whose every name and label is markup or very long, for each kind of target."""
    random, names = np.random.default_rng(0), [*MARKUP, "W" * 300]
    code, size = random.integers(0, 4, 600), random.uniform(0, 1, 600)
    day = [datetime.date(2024, 1, 1) + datetime.timedelta(at) for at in range(600)]
    X = pl.DataFrame(dict(zip(names, [np.array(names)[code], size, day, ["same"] * 600], strict=True)))
    signal = code + 2 * size + np.arange(600) / 300 + random.normal(0, 0.1 + (code == 1), 600)
    targets = {
        "number": signal * 1e6,
        "two classes": np.array(names)[1 * (signal > 3)],
        "many classes": np.array([*names, *"abcdefghij"])[(signal * 2).astype(int) % 14],
    }
    made = {}
    with warnings.catch_warnings(action="ignore", category=sapwood.SapwoodWarning):
        for kind, values in targets.items():
            y = pl.Series(MARKUP[0], values)
            family = (
                sapwood.GradientBoostingRegressor if kind == "number" else sapwood.GradientBoostingClassifier
            )
            model = family(n_estimators=20, learning_rate=0.3, early_stopping=True, random_state=0)
            model.fit(X[::2], y[::2])
            if kind == "number":
                model.calibrate(X[1::4], y[1::4])
                model.leaderboard_ = [
                    SimpleNamespace(name=name, loss=loss, weight=weight, seconds=1.5)
                    for name, loss, weight in [
                        ("No skill", 2e6, 0),
                        ("boosting", 5e5, 0.7),
                        ("forest", 6e5, 0.3),
                    ]
                ]
            made[kind] = model.report(X[1::2], y[1::2]).html
        y = pl.Series(MARKUP[0], signal + 3 * (code == 1) * size)
        additive = sapwood.AdditiveRegressor(n_pairs=3, random_state=0, n_jobs=1).fit(X[::2], y[::2])
        made["additive"] = additive.report(X[1::2], y[1::2]).html
    return made
