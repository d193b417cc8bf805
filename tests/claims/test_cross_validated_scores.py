"""A cross-validated score and its standard error, against the saved model's score on fresh rows.

With more tables, `python tests/claims/test_cross_validated_scores.py 60` gives the figures in the docs.
"""

import sys
import warnings

import numpy as np
import polars as pl
import pytest

import sapwood

BOOSTING = {"model": "boosting", "set": {"n_estimators": 12, "learning_rate": 0.3, "early_stopping": False}}
TREE = {"model": "tree", "set": {"max_depth": 4, "ccp_alpha": 0.0}}
CASES = {
    "numbers": (TREE, "rmse"),
    "groups": (TREE | {"group": "site"}, "rmse"),
    "classes": (BOOSTING, "auc"),
    "threshold": (TREE | {"threshold": "f1"}, "f1"),
    "survival": (BOOSTING | {"event": "ended"}, "harrell_c"),
}


def drawn(case, n, seed):
    random = np.random.default_rng(seed)
    a, b, c, noise, level, height = random.normal(size=(6, n))
    columns, y = {"a": a, "b": b, "c": c}, a + 0.7 * b * c + noise
    if case == "groups":  # a site's height tells which it is, but nothing of its level
        site = np.arange(n) // 6
        return pl.DataFrame(columns | {"site": site, "height": height[site], "y": y + level[site]})
    if case == "survival":
        return pl.DataFrame(columns | {"ended": y < 1 + level, "y": np.exp(np.minimum(y, 1 + level))})
    return pl.DataFrame(columns | {"y": y if case == "numbers" else y > 0.5})


def misses(case, seeds):
    """How far each table's claim lies from the truth, in the standard errors that it claims."""
    (keywords, metric), found = CASES[case], []
    with warnings.catch_warnings(action="ignore"):
        for seed in seeds:
            result = sapwood.train(drawn(case, 300, seed), "y", cv=5, split="random", **keywords)
            fresh = sapwood.evaluate(result.model, drawn(case, 6000, 1000 + seed)).metrics[metric]
            found.append((result.metrics[metric] - fresh) / result.standard_errors[metric])
    return np.array(found)


def test_scores_miss_by_about_their_standard_errors():
    found = {case: misses(case, range(4 * at, 4 * at + 4)) for at, case in enumerate(CASES)}
    assert {case: abs(own.mean()) < 1.5 for case, own in found.items()} == dict.fromkeys(CASES, True)
    assert np.sqrt(np.mean(np.square(list(found.values())))) == pytest.approx(1, abs=0.35)


if __name__ == "__main__":
    for name in CASES:
        z = misses(name, range(int(sys.argv[1])))
        print(f"{name}: mean {z.mean():.2f}, spread {z.std():.2f}, within 1.96: {np.mean(abs(z) < 1.96):.0%}")
