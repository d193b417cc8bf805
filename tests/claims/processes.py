"""Tables from known processes, each with fresh rows on which a claim can be checked, and the models to try.

A new kind of table or model is one more entry here.
"""

from dataclasses import dataclass, field

import numpy as np

import sapwood

N_FRESH = 4000


@dataclass
class Rows:
    X: dict
    y: np.ndarray
    inputs: dict = field(default_factory=dict)  # further arguments of `fit`
    hard: np.ndarray | None = None  # rows that a claim must hold for on their own too

    @property
    def weights(self):
        return self.inputs.get("sample_weight")


def numbered(prefix, codes):
    return np.char.add(prefix, codes.astype(str))


def independent(random, is_fresh):
    a, b, c = random.normal(size=(3, N_FRESH if is_fresh else 1200))
    return Rows({"a": a, "b": b, "c": c}, 2 * a + np.sin(2 * b) + random.normal(size=len(a)))


def grouped(random, is_fresh):
    """A clinic's size and age tell it from the others, and say little of a new one."""
    n_clinics, n_visits = (N_FRESH, 1) if is_fresh else (200, 8)
    size, age, own_level = random.normal(size=(3, n_clinics))
    clinic = random.permutation(np.repeat(np.arange(n_clinics), n_visits))
    dose = random.normal(size=len(clinic))
    y = size[clinic] + 2 * own_level[clinic] + dose + 0.3 * random.normal(size=len(clinic))
    return Rows({"size": size[clinic], "age": age[clinic], "dose": dose}, y, {"groups": clinic})


def dated(random, is_fresh):
    """Three shops whose sales fall steadily. The fresh rows are the days that follow."""
    days = np.repeat(np.arange(400, 480) if is_fresh else np.arange(400), 3)
    shop, price = np.arange(len(days)) % 3, random.random(len(days))
    X = {"day": np.datetime64("2023-01-02") + days, "shop": numbered("shop", shop), "price": price}
    y = 90 + 15 * shop - days / 20 - 6 * price + 1.5 * random.normal(size=len(days))
    return Rows(X, y, {"time": "day"})


def copied(random, is_fresh):
    rows = independent(random, is_fresh)
    if is_fresh:
        return rows
    originals = random.permutation(np.repeat(np.arange(400), 3))
    return Rows(
        {name: own[originals] for name, own in rows.X.items()}, rows.y[originals], {"groups": originals}
    )


def quiet_categories(random, is_fresh):
    """The noise is so low that a threshold on the wrong side of one category shows."""
    make, body = random.integers([[18], [9]], size=(2, N_FRESH if is_fresh else 1800))
    prices = np.random.default_rng(1).gamma(3, 10, (18, 1)) * np.random.default_rng(2).uniform(1, 3, (18, 9))
    y = prices[make, body] * random.normal(1, 0.03, len(make))
    return Rows({"make": numbered("make", make), "body": numbered("body", body)}, y)


def uneven_noise(random, is_fresh):
    """Every fourth sensor is eight times as noisy, and no other column tells."""
    sensor = random.integers(24, size=N_FRESH if is_fresh else 2400)
    load, is_noisy = random.normal(size=len(sensor)), sensor % 4 == 1
    y = 3 * load + np.where(is_noisy, 4, 0.5) * random.normal(size=len(sensor))
    return Rows({"sensor": numbered("sensor", sensor), "load": load}, y, hard=is_noisy)


def weighted(random, is_fresh):
    """Heavy rows are the noisy ones."""
    a, b = random.normal(size=(2, N_FRESH if is_fresh else 1500))
    is_heavy = random.random(len(a)) < 0.3
    y = 2 * a + np.where(is_heavy, 3, 0.5) * random.normal(size=len(a))
    return Rows({"a": a, "b": b}, y, {"sample_weight": np.where(is_heavy, 10.0, 1.0)})


def capped(random, is_fresh):
    """A share that is often nothing or everything."""
    a, b = random.normal(size=(2, N_FRESH if is_fresh else 1200))
    return Rows({"a": a, "b": b}, np.clip(0.4 + 0.25 * a + 0.15 * random.normal(size=len(a)), 0, 0.8))


def exposed(random, is_fresh):
    """Counts in proportion to an exposure, which is larger in the fresh rows than in any before."""
    a = random.normal(size=N_FRESH if is_fresh else 2000)
    years = random.uniform(0.2, 4 if is_fresh else 2, len(a))
    y = random.poisson(20 * years * np.exp(a / 3))
    return Rows({"a": a, "years": years}, y, {"exposure": "years"}, years > 2)


def first_class_positive(random, is_fresh):
    """The rarer label sorts first, and its chance rises with the arrears."""
    arrears, age = random.random((2, N_FRESH if is_fresh else 1200))
    y = np.where(random.random(len(age)) < 0.03 + 0.6 * arrears, "bad", "good")
    return Rows({"arrears": arrears, "age": age}, y)


def draw(process, seed=0):
    """Rows to fit, and fresh rows."""
    random = np.random.default_rng(seed)
    return process(random, False), process(random, True)


# By the start of their names: the models that hold rows out themselves, with arguments that keep them quick.
SELF_VALIDATING = {
    "Auto": {},
    "GradientBoosting": {},
    "Additive": {},
    "RandomForest": {"n_estimators": 40},
    "Bagging": {"n_estimators": 30},
    "DecisionTree": {"ccp_alpha": "cv"},
    "TableTransformer": {
        "width": 8,
        "n_blocks": 1,
        "n_estimators": 2,
        "max_epochs": 12,
        "validation_fraction": 0.3,
    },
}
# Those that `train` gives intervals.
OTHERS = {"ExtraTrees": {"n_estimators": 20}, "AdaBoost": {"n_estimators": 10}}


def make(family, task="Regressor", **arguments):
    return getattr(sapwood, family + task)(random_state=0, **(SELF_VALIDATING | OTHERS)[family] | arguments)
