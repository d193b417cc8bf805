"""Another library's argument gets an error that names ours."""

import inspect
import pickle

import pytest
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import sapwood
from sapwood.estimators.parameters.peers import NOTES, PEER_NAMES

X, Y = [[0], [1], [2], [3]], [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("num_leaves", "max_leaf_nodes to the constructor"),
        ("reg_lambda", "l2_regularization to the constructor"),
        ("max_iter", "n_estimators to the constructor"),
        ("early_stopping_rounds", "n_iter_no_change to the constructor"),
        ("scale_pos_weight", r"class_weight=\{0: 1, 1: r\}"),
        ("eval_set", "X_val and y_val to fit"),
    ],
)
def test_a_peers_argument_is_translated_wherever_it_is_given(theirs, ours):
    model, message = sapwood.GradientBoostingClassifier(), f"GradientBoostingClassifier.*'{theirs}'.*{ours}"
    with pytest.raises(TypeError, match=message):
        sapwood.GradientBoostingClassifier(**{theirs: 1})
    with pytest.raises(TypeError, match=message):
        model.fit(X, Y, **{theirs: 1})
    with pytest.raises(ValueError, match=message):
        model.set_params(**{theirs: 1})


def test_every_wrong_argument_is_named_at_once():
    with pytest.raises(TypeError, match=r"(?s)max_leaf_nodes.*random_state"):
        sapwood.RandomForestRegressor(num_leaves=31, max_depth=3, seed=0)


def test_our_own_argument_in_the_wrong_place_is_redirected():
    with pytest.raises(TypeError, match="Pass verbose to the constructor"):
        sapwood.AutoRegressor().fit(X, Y, verbose=False)


def test_a_nested_estimator_translates_too():
    with pytest.raises(ValueError, match="max_leaf_nodes"):
        sapwood.BaggingRegressor(sapwood.DecisionTreeRegressor()).set_params(estimator__num_leaves=4)


@pytest.mark.parametrize("name", ["reg_lambda", "nonsense"])
def test_without_an_equivalent_the_usual_error_stands(name):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{name}'$"):
        sapwood.DecisionTreeRegressor(**{name: 1})
    with pytest.raises(ValueError, match="Valid parameters are"):
        sapwood.DecisionTreeRegressor().set_params(**{name: 1})


@pytest.mark.parametrize(
    ("model", "ours"),
    [
        (sapwood.GradientBoostingClassifier(max_depth=-1), "max_depth=None"),
        (sapwood.RandomForestClassifier(max_depth=0), "max_depth=None"),
        (sapwood.GradientBoostingRegressor(loss="reg:squarederror"), "loss='squared_error'"),
    ],
    ids=str,
)
def test_a_peers_value_is_translated(model, ours):
    with pytest.raises(sapwood.SettingError, match=ours):
        model.fit(X, Y)


def test_signatures_cloning_and_pickling_are_unharmed():
    model = sapwood.RandomForestClassifier(7, max_depth=3)
    assert inspect.signature(type(model)).parameters["max_depth"].default is None
    assert has_fit_parameter(model, "sample_weight")
    assert clone(model).get_params() == pickle.loads(pickle.dumps(model)).get_params() == model.get_params()
    assert repr(model) == "RandomForestClassifier(max_depth=3, n_estimators=7)"


def test_a_subclass_may_take_a_peers_name():
    class Mine(sapwood.DecisionTreeRegressor):
        def fit(self, X, y, **more):
            return more

    assert Mine().fit(X, Y, seed=1) == {"seed": 1}


def test_every_note_belongs_to_a_name_in_the_table():
    assert NOTES.keys() <= set(" ".join(PEER_NAMES.values()).split())
