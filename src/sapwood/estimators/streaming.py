"""Fitting boosting to a table in parts."""

from typing import Any

from sapwood.data.parts import Parts
from sapwood.data.roles import Roles
from sapwood.estimators.families import capabilities_of
from sapwood.learn.stream_source import open_source
from sapwood.runtime import progress
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import seed_from


def fit_parts(estimator: Any, parts: Parts, roles: Roles) -> None:
    """Give the estimator the model that `fit` would give it on the parts' rows, one part after another."""
    if estimator.warm_start and estimator.__sklearn_is_fitted__():
        raise SettingError("A warm start needs the table in memory; set warm_start=False to fit afresh.")
    if needed := capabilities_of(estimator).needs:
        estimator._check_roles(roles)
    seed = seed_from(estimator.random_state)
    with progress.printing(estimator.verbose):
        source = open_source(parts, roles, estimator._dataset_options(), seed, estimator._as_learned)
        estimator._fit_source(source, source.monotonic, seed)
    if needed:
        estimator.model_.facts.set_role_column(needed, getattr(roles, needed))
