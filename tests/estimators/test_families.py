"""What a family declares is what its estimators do."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import sapwood
from sapwood.data.roles import ROLES
from sapwood.estimators import converted
from sapwood.estimators.families import FAMILIES, MODELS, Capabilities, Family, capabilities_of, family_of

MEMBERS = {
    f"{family.name}-{name}": (family, task, name)
    for family in FAMILIES
    for task, name in family.classes.items()
}


def test_every_public_estimator_has_a_family():
    public = {name for name in sapwood.__all__ if hasattr(getattr(sapwood, name), "fit")}
    assert public <= {name for _, _, name in MEMBERS.values()}, "add it to estimators/families.py"


@pytest.mark.parametrize(("family", "task", "name"), MEMBERS.values(), ids=MEMBERS)
def test_capabilities_agree_with_the_estimator(family, task, name):
    if "Transformer" in name or name == "Autoencoder":
        pytest.importorskip("torch")
    model = getattr(converted if name.startswith("Converted") else sapwood, name)(**family.preset)
    can, arguments = family.capabilities, model.get_params()
    assert family_of(model) == (family, task)
    beside_the_target = list(inspect.signature(model.fit).parameters)[2:]
    for role in ROLES.values():
        assert (role.argument in can.takes) == (role.argument in beside_the_target), role
    assert ("text" in can.takes) == ("text_features" in arguments)
    assert ("metric" in can.takes) == ("scoring" in arguments)
    assert ("effort" in can.takes) == ("effort" in arguments)
    assert "time_limit" in arguments or "time_limit" not in can.takes
    assert can.streams == hasattr(model, "_fit_source")
    assert can.averages_trees == hasattr(model, "_fit_with")
    assert (can.shows == "one_tree") == hasattr(model, "rules")
    assert (can.shows is not None) == hasattr(model, "to_text")


def test_train_describes_every_named_model():
    assert all(f'"{name}"' in sapwood.train.__doc__ for name in MODELS)


def test_a_family_of_one_task_refuses_the_other_by_name(monkeypatch):
    monkeypatch.setitem(MODELS, "new", Family("new", {"regression": "DecisionTreeRegressor"}, Capabilities()))
    with pytest.raises(sapwood.SettingError, match="'new' cannot do classification"):
        sapwood.train({"x": np.arange(60), "y": ["a", "b"] * 30}, target="y", model="new")


def test_another_librarys_estimator_can_do_nothing():
    assert family_of(Ridge()) is None
    assert capabilities_of(Ridge()) == Capabilities()


def test_a_subclass_gets_the_groups_only_if_its_own_fit_takes_them():
    seen = []

    class Narrow(sapwood.DecisionTreeRegressor):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y, sample_weight)

    class Wide(sapwood.DecisionTreeRegressor):
        def fit(self, X, y, **given):
            seen.append("groups" in given)
            return super().fit(X, y, **given)

    x = np.random.default_rng(0).normal(size=200)
    table = {"x": x, "shop": np.arange(200) % 40, "y": x + np.random.default_rng(1).normal(size=200)}
    for kind in (Narrow, Wide):
        assert type(sapwood.train(table, target="y", group="shop", model=kind()).model) is kind
    assert seen == [True, True]


def test_the_table_of_families_imports_nothing_heavy():
    code = "import sys, sapwood.estimators.families; print({'sklearn', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
