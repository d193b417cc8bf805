"""An additive model's report: its terms in place of a surrogate, and its score beside default boosting's."""

import pickle

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup

import sapwood
from sapwood.report.additive import terms as terms_section


def table(n_rows, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame({name: random.uniform(-1, 1, n_rows) for name in "abc"}), random


def section(report, name):
    return BeautifulSoup(report.html, "html.parser").find("section", id=name)


def price_lines(report):
    lines = ([cell.text for cell in line("td")] for line in section(report, "price")("tr")[1:])
    return {name: figures for name, *figures in lines}


@pytest.mark.parametrize(
    "metric, title, keywords",
    [
        ("rmse", "RMSE", {"cv": 2}),
        ("rmse", "RMSE", {"group": "shop"}),
        ("rmse", "RMSE", {"time": "shop"}),
        ("poisson_deviance", "Poisson deviance", {"exposure": "years", "set": {"loss": "poisson"}}),
        ("log_loss", "Log-loss", {"calibrate": True, "task": "classification", "weight": "years"}),
    ],
)
def test_boostings_score_is_the_one_that_train_gives_it(metric, title, keywords):
    X, random = table(400)
    y = random.poisson(np.exp(X["a"].to_numpy())).clip(0, 1 if metric == "log_loss" else None)
    rows = X.with_columns(y=y, shop=np.arange(400) // 10, years=random.uniform(0.5, 2, 400))
    additive, boosting = (
        sapwood.train(rows, "y", model=name, **{"task": "regression"} | keywords)
        for name in ("additive", "boosting")
    )
    figures = price_lines(pickle.loads(pickle.dumps(additive)).report())[title]
    assert list(map(float, figures[:2])) == pytest.approx(
        [own.metrics[metric] for own in (additive, boosting)], rel=1e-3
    )


def test_it_says_when_readability_has_a_price_and_draws_the_saved_model():
    X, random = table(1500)
    y = np.sign(X["a"] + 0.5) * np.sign(X["b"] + 0.5) + X["a"] + random.normal(0, 0.1, 1500)
    result = sapwood.train(X.with_columns(y=y), "y", model="additive", set={"n_pairs": 0})
    report = result.report()
    assert "default boosting does better" in section(report, "price").text
    assert price_lines(report)["RMSE"][-1] == "worse"
    assert f"starts from {result.model.terms_.intercept:.4g}," in section(report, "terms").text


def test_each_term_is_drawn_or_counted_in_place_of_the_surrogate_tree(monkeypatch):
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (300, 40))
    y = X @ np.linspace(1, 2, 40)
    model = sapwood.AdditiveRegressor(n_pairs=0, random_state=0, n_jobs=1).fit(X, y)
    report = model.report(X, y)
    assert section(report, "tree") is None and "needs the training rows" in section(report, "price").text
    assert sorted(title.text for title in section(report, "terms")("h3")) == sorted(model.terms_.names)
    monkeypatch.setattr(terms_section, "_MAX_PANELS", 35)
    terms = section(model.report(X, y), "terms")
    assert len(terms("figure")) == 35 and "Not drawn: 5 terms" in terms.text


@pytest.mark.parametrize("calibrate", [False, True])
def test_class_weights_that_distort_the_probabilities_leave_the_price_to_the_ranking(calibrate):
    X, random = table(600)
    rows = X.with_columns(y=X["a"] + random.normal(0, 0.5, 600) > 0.8)
    settings = {"class_weight": "balanced", "n_pairs": 0}
    report = sapwood.train(rows, "y", model="additive", set=settings, calibrate=calibrate).report()
    assert set(price_lines(report)) == ({"AUC", "Log-loss", "Accuracy"} if calibrate else {"AUC"})
    assert ("not the real ones" in section(report, "terms").text) != calibrate


@pytest.mark.parametrize(
    "settings, title",
    [
        ({"loss": "poisson"}, "Half the Poisson deviance"),
        ({"target_transform": "log"}, "RMSE of the logarithms"),
    ],
)
def test_the_cost_of_few_bands_names_its_measure(settings, title):
    X, random = table(300)
    y = 1 + random.poisson(np.exp(X["a"].to_numpy()))
    model = sapwood.AdditiveRegressor(max_bands=3, n_pairs=0, random_state=0, n_jobs=1, **settings).fit(X, y)
    said = f"{title} on the fit's own held-out rows is {model.banding_['loss']:.4g} with max_bands=3"
    assert said in section(model.report(X, y), "terms").text
