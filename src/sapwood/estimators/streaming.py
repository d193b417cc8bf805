"""Fitting boosting to a table in parts."""

from typing import Any

from sapwood.data.parts import Parts
from sapwood.data.roles import Roles
from sapwood.learn.stream_source import open_source
from sapwood.runtime import progress
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import seed_from


def can_stream(estimator: Any) -> bool:
    return hasattr(estimator, "_fit_source")


def fit_parts(estimator: Any, parts: Parts, roles: Roles) -> None:
    """Give the estimator the model that `fit` would give it on the parts' rows, one part after another."""
    if estimator.warm_start and estimator.__sklearn_is_fitted__():
        raise SettingError("A warm start needs the table in memory; set warm_start=False to fit afresh.")
    if task := getattr(estimator, "_task", None):
        estimator._check_roles(roles)
    seed = seed_from(estimator.random_state)
    with progress.printing(estimator.verbose):
        source = open_source(parts, roles, estimator._dataset_options(), seed, estimator._as_learned)
        estimator._fit_source(source, source.monotonic, seed)
    if task:
        estimator.model_.facts.set_role_column(task.row_input, getattr(roles, task.row_input))
