"""Fitting boosting to a table in parts."""

from typing import Any, Protocol, cast

import numpy as np

from sapwood.data.dataset import DatasetOptions
from sapwood.data.parts import Parts
from sapwood.data.roles import Roles
from sapwood.data.source import Source
from sapwood.estimators.families import capabilities_of
from sapwood.estimators.shared.ordering import OrderBoosting
from sapwood.learn.stream_source import open_source
from sapwood.model.fitted import FittedModel
from sapwood.runtime import progress
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import seed_from


class Streaming(Protocol):
    """An estimator of a family whose `Capabilities` say that it `streams`."""

    model_: FittedModel
    random_state: Any
    verbose: int
    warm_start: bool

    def __sklearn_is_fitted__(self) -> bool: ...

    def _dataset_options(self) -> DatasetOptions: ...

    def _as_learned(self, source: Source) -> Source: ...

    def _fit_source(self, source: Source, monotonic: np.ndarray, seed: int) -> object: ...


def fit_parts(estimator: Streaming, parts: Parts, roles: Roles) -> None:
    """Give the estimator the model that `fit` would give it on the parts' rows, one part after another."""
    if estimator.warm_start and estimator.__sklearn_is_fitted__():
        raise SettingError("A warm start needs the table in memory; set warm_start=False to fit afresh.")
    if needed := capabilities_of(estimator).needs:
        cast(OrderBoosting, estimator)._check_roles(roles)
    seed = seed_from(estimator.random_state)
    with progress.printing(estimator.verbose):
        source = open_source(parts, roles, estimator._dataset_options(), seed, estimator._as_learned)
        estimator._fit_source(source, source.monotonic, seed)
    if needed:
        estimator.model_.facts.set_role_column(needed, getattr(roles, needed))
