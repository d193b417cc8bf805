"""The parameter table agrees with the constructors, and a fit applies its checks."""

import inspect
import typing

import numpy as np
import pytest

import sapwood
from sapwood.estimators.parameters.table import PARAMETERS, meaning_of

CLASSES = {name: kind for name in sapwood.__all__ if hasattr(kind := getattr(sapwood, name), "fit")}


def arguments_of(name):
    return inspect.signature(CLASSES[name]).parameters


def test_every_meaning_is_some_constructors():
    used = {id(meaning_of(name, argument)) for name in CLASSES for argument in arguments_of(name)}
    assert not [
        name for name, own in PARAMETERS.items() for meaning in own.meanings if id(meaning) not in used
    ]


@pytest.mark.parametrize("name", CLASSES)
def test_annotations_allow_what_the_table_does(name):
    for argument, parameter in arguments_of(name).items():
        kind = meaning_of(name, argument).kind
        types = typing.get_args(parameter.annotation) or (parameter.annotation,)
        if typing.Any in types:
            continue
        assert (type(None) in types) == ("None" in str(kind)), argument
        if '"auto"' in str(kind):
            assert str in types or "'auto'" in repr(parameter.annotation), argument


@pytest.mark.parametrize("name", CLASSES)
def test_a_fit_refuses_a_bad_value_of_each_checked_argument_by_name(name):
    if "Transformer" in name or name == "Autoencoder":
        pytest.importorskip("torch")
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2 + 1
    row_input = {"GradientBoostingRanker": [np.arange(40) // 4], "GradientBoostingSurvival": [np.ones(40)]}
    row_input["Forecaster"] = ["time"]
    for argument in arguments_of(name):
        if meaning_of(name, argument).kind.check is not None:
            given = {argument: "nonsense"}
            if name.startswith("DecisionTree") and argument == "time_limit":
                given |= {"splitter": "optimal", "max_depth": 1}  # the others ignore it
            with pytest.raises(sapwood.SettingError, match=f"^{argument} must .* not 'nonsense'"):
                CLASSES[name](**given).fit(X, y, *row_input.get(name, ()))
