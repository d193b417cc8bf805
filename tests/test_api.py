"""docs/api.md lists all that is public, and nothing that is not there."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import sapwood
import sapwood.distributed
from sapwood.explain.dependence import Dependence
from sapwood.explain.drift import ColumnDrift, Drift
from sapwood.explain.explanation import Explanation
from sapwood.explain.importance import Importance
from sapwood.export.rules import Rule
from sapwood.forecast.summary import BacktestSummary
from sapwood.learn.auto.weights import LeaderboardEntry
from sapwood.plots.attention import Attention
from sapwood.plots.document import Plot
from sapwood.report.page import Report

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
ESTIMATORS = [name for name in sapwood.__all__ if hasattr(getattr(sapwood, name), "fit")]
SCIKIT_LEARNS_OWN = re.compile(r"set_output|set_\w+_request|get_metadata_routing")


def table_under(heading):
    """The lines of a table, each a list of its cells."""
    _, _, *lines = re.search(rf"^\| {heading} \|.*?(?=\n\n)", PAGE, re.MULTILINE | re.DOTALL)[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def names_in(text):
    return set(re.findall(r"`([\w.]+)(?:\([^`]*\))?`", text))


def public(names):
    return {name for name in names if not name.startswith("_") and not SCIKIT_LEARNS_OWN.fullmatch(name)}


def promised_for(name):
    families = [
        (re.match(r"\[(.*?)\]", family)[1], names_in(classes)) for family, classes in table_under("Family")
    ]
    [position] = [at for at, (_, classes) in enumerate(families) if name in classes]
    kind = "Classifiers" if name.endswith("Classifier") else "Regressors" * name.endswith("Regressor")
    groups = {"All", kind, families[position][0], "Tree models" * (position < 7)}
    groups = {families[position][0]} if name == "Forecaster" else groups
    groups |= {name.removeprefix("GradientBoosting")} & {"Ranker", "Survival"}
    text = " ".join(" ".join(cells) for who, *cells in table_under("Who") if who in groups)
    text = text if kind else re.sub(r"the regressor's `\w+`", "", text)
    return names_in(re.sub(r"the regressor's `\w+`" if kind == "Classifiers" else r"\*`\w+`\*", "", text))


def test_the_page_lists_exactly_the_public_names():
    cells = [line[0] for heading in (r"Name \| Does", r"Name \| Base") for line in table_under(heading)]
    listed = names_in(" ".join([*cells, *(classes for _, classes in table_under("Family"))]))
    assert listed == {*dir(sapwood), *(f"distributed.{name}" for name in sapwood.distributed.__all__)}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_page_lists_exactly_an_estimators_methods_and_attributes(name):
    kind = getattr(sapwood, name)
    found = public([*dir(kind), *getattr(kind, "_saved_state", ())])
    if name.startswith("Auto") and name != "Autoencoder":
        found.add("leaderboard_")
    # These are inherited or shared, and never work or are never set.
    found -= {"oob_prediction_" if name.endswith("Classifier") else "oob_decision_function_"}
    found -= {"model_"}  # private, as the page says
    found -= {"report"} if name == "Autoencoder" else set()
    assert found == promised_for(name)
    own = found - set(dir(BaseEstimator))
    methods = [getattr(kind, method) for method in own if not method.endswith("_")]
    assert [method for method in methods if not inspect.getdoc(method)] == []


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("explain", Explanation),
        ("permutation_importance", Importance),
        ("partial_dependence", Dependence),
        ("plot", Plot),
        ("drift", Drift),
        ("drift.columns", ColumnDrift),
        ("report", Report),
        ("rules", Rule),
        ("leaderboard_", LeaderboardEntry),
        ("attention", Attention),
        ("backtest_", BacktestSummary),
    ],
)
def test_the_page_lists_exactly_a_results_fields(source, result):
    [listed] = [names_in(has) for made_by, has in table_under("From") if source in names_in(made_by)]
    assert listed == public([*dir(result), *(field.name for field in dataclasses.fields(result))])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_is_made_of_few_classes(name):
    """Itself, its task, its family, and the bases; an average of members has one more."""
    ours = [own.__name__ for own in getattr(sapwood, name).__mro__ if own.__module__.startswith("sapwood.")]
    assert len(set(ours) - {"Averaging"}) <= 5


def test_errors_have_the_stated_bases():
    for names, base, _ in table_under(r"Name \| Base"):
        for name in names_in(names):
            home = sapwood.distributed if "." in name else sapwood
            assert f"`{getattr(home, name.rpartition('.')[2]).__base__.__name__}`" == base
