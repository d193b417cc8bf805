"""Transformers for tables."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sapwood.estimators.networks import (
    TRANSFORMER_PARAMETERS,
    Auto,
    NeuralClassifier,
    NeuralRegressor,
    Transformer,
)
from sapwood.learn.folds import draw_lots
from sapwood.runtime import progress
from sapwood.runtime.seeds import RandomState

_SHARED_PARAMETERS = f"""width : int, default=32
        The size of a column's token; a multiple of `n_heads`.
    n_heads : int, default=2
    n_blocks : int, default=2
    dropout : float, default=0.1
    categorical_features : list of names or positions, or a mask, default=None
        Number columns to take as categories. Text and category columns need no naming.
    {TRANSFORMER_PARAMETERS}"""


class _TableTransformer(Transformer):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Fit to a table and its target.

        `X_val` and `y_val`, if given, stop training and are never trained on. Otherwise some rows are held
        out: whole `groups`, or the latest by `time`, each a value a row or the name of a column.
        """
        from sapwood.neural.table import fit_table

        plan, network = self._plan(), self._network_arguments()
        dataset = self._dataset(X, y, sample_weight)
        validation = self._validation_rows(dataset, X_val, y_val, sample_weight_val)
        study = self._study(dataset, validation, draw_lots(dataset, plan.seed, X, groups, time))
        with progress.printing(self.verbose):
            fitted = fit_table(dataset, validation.features if validation else None, study, *network, plan)
        last = validation or dataset
        self._keep(fitted, last, last.features)
        return self

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """The prediction for one row, given as a dict of column names and values."""
        return self._model.labels_from(self._model.score_one(row)).tolist()[0]

    @staticmethod
    def _model_class() -> type:
        from sapwood.neural.table import TableModel

        return TableModel


class TableTransformerClassifier(NeuralClassifier, _TableTransformer):
    __doc__ = f"""A transformer over a row's columns, for two or more classes.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        width: int = 32,
        n_heads: int = 2,
        n_blocks: int = 2,
        dropout: float = 0.1,
        categorical_features: Any = None,
        class_weight: Any = None,
        n_estimators: int | Auto = "auto",
        max_epochs: int | Auto = "auto",
        batch_size: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        weight_decay: float | Auto = "auto",
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        n_iter_no_change: int | Auto = "auto",
        time_limit: float | None = None,
        device: str = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def predict_proba_one(self, row: Mapping[str, Any]) -> np.ndarray:
        """The class probabilities for one row given as a dict, in the order of `classes_`."""
        return np.asarray(self._model.probabilities_from(self._model.score_one(row))[0])


class TableTransformerRegressor(NeuralRegressor, _TableTransformer):
    __doc__ = f"""A transformer over a row's columns, for a number.

    Parameters
    ----------
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        width: int = 32,
        n_heads: int = 2,
        n_blocks: int = 2,
        dropout: float = 0.1,
        categorical_features: Any = None,
        n_estimators: int | Auto = "auto",
        max_epochs: int | Auto = "auto",
        batch_size: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        weight_decay: float | Auto = "auto",
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        n_iter_no_change: int | Auto = "auto",
        time_limit: float | None = None,
        device: str = "auto",
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
