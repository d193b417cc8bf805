import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Numbers with and without missing values, two categories, and three kinds of target."""
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "floor area": rng.normal(size=n),
            "shop": pd.Categorical(rng.choice(list("uvwxyz"), n), list("zyxwvu")),
            "visits": rng.integers(-2, 3, n).astype(float),
            "rate": rng.random(n) * 1e-3,
            "zone": pd.Categorical(rng.choice([30, 10, 20], n)),
        }
    )
    X.loc[rng.random(n) < 0.15, "floor area"] = np.nan
    signal = X["floor area"].fillna(1) + 2 * X["shop"].isin(["u", "x"]) + X["visits"] * (X["zone"] == 10)
    signal = (signal + 1000 * X["rate"] + rng.normal(0, 0.3, n)).to_numpy()
    return X, {
        "number": np.exp(signal / 3),
        "two": (signal > 1.5) * 1,
        "three": np.digitize(signal, [0.5, 2]),
    }


@pytest.fixture
def hard_rows():
    """Rows at each threshold, at the floats of both widths around it, and with missing values."""

    def make(model, X, *, missing=True):
        frame, rng, parts = model.to_frame().drop_nulls("threshold"), np.random.default_rng(0), [X]
        names = [column.name for column in model.schema_.columns]
        for (name,), nodes in frame.group_by("feature", maintain_order=True):
            wide = np.unique(nodes["threshold"].to_numpy().clip(-1e30, 1e30))
            floats = [wide, wide.astype(np.float32)]
            values = [
                *floats,
                *(np.nextafter(own, own.dtype.type(end)) for own in floats for end in (-np.inf, np.inf)),
            ]
            values = np.tile(np.concatenate([*values, [0, np.nan if missing else 0]]), 8)
            rows = X.iloc[rng.integers(len(X), size=len(values))]
            parts.append(rows.assign(**{X.columns[names.index(name)]: values}))
        return pd.concat(parts, ignore_index=True)

    return make


@pytest.fixture
def agree(hard_rows):
    def check(ours, theirs, X, tolerance, **options):
        rows = hard_rows(ours, X, **options)
        method = "predict_proba" if hasattr(theirs, "predict_proba") else "predict"
        expected = getattr(theirs, method)(rows)
        assert np.ptp(expected) > 0.01
        if method == "predict_proba":
            assert np.array_equal(ours.classes_, np.sort(theirs.classes_))
            expected = expected[:, np.argsort(theirs.classes_)]
        np.testing.assert_allclose(getattr(ours, method)(rows), expected, rtol=tolerance, atol=tolerance)

    return check
