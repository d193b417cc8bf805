"""The base classes of all estimators, and of the tree estimators."""

import inspect
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError

from sapwood.data.dataset import Dataset, DatasetOptions, make_dataset
from sapwood.data.source import Source
from sapwood.data.split import split_of
from sapwood.estimators.calibrating import Calibratable
from sapwood.estimators.explaining import Inspectable, TreeExplainable
from sapwood.estimators.exporting import Exportable
from sapwood.estimators.peer_arguments import name_hint, with_name_hints
from sapwood.estimators.scoring import Classifier, Regressor
from sapwood.learn.encoders.text import with_text_features
from sapwood.model.checks import require
from sapwood.model.file.container import ModelFile
from sapwood.model.file.records import UnknownFieldError, is_default
from sapwood.model.file.store import Saved, write_saved
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, ModelFileError, SettingError, warn
from sapwood.runtime.seeds import seed_from
from sapwood.runtime.threads import thread_count
from sapwood.table.encoding import encode
from sapwood.table.frames import as_array
from sapwood.table.row_order import checking_row_order
from sapwood.table.schema import Schema
from sapwood.table.target import Target


class Estimator(Inspectable, BaseEstimator):
    """An estimator that reads its rows through a schema and saves without pickle."""

    _saved_state: ClassVar[tuple[str, ...]] = ()
    """The fitted attributes, all plain values or arrays, that a file holds beside the model."""

    _takes_several_targets: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Add hints for peers' arguments, and a row order check to each method that pairs `X` with values."""
        super().__init_subclass__(**kwargs)
        if not _is_ours(cls):  # a user's own methods reach these through super()
            for name in ("threshold", "metadata"):  # its own argument of this name is a plain attribute
                is_argument = name in inspect.signature(cls.__init__).parameters
                if is_argument and not any(name in vars(own) for own in cls.__mro__ if not _is_ours(own)):
                    setattr(cls, name, None)
            return
        for name in vars(cls).keys() & {"__init__", "fit"}:
            setattr(cls, name, with_name_hints(vars(cls)[name]))
        for name, method in inspect.getmembers_static(cls, inspect.isfunction):
            if not name.startswith("_") and not hasattr(method, "checks_row_order"):
                parameters = inspect.signature(method).parameters
                if "X" in parameters and parameters.keys() & {"y", "sample_weight", "offset"}:
                    setattr(cls, name, checking_row_order(method))

    @property
    def schema_(self) -> Schema:
        """The columns as they were understood at fit."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("The model was fitted on a table without column names.")
        return np.array([column.name for column in self.schema_.columns], object)

    @property
    def metadata(self) -> dict[str, Any]:
        """Your own notes on the model: a dict of JSON values, which `save` and `load` keep."""
        metadata: dict[str, Any] = self.__dict__.setdefault("_metadata", {})
        return metadata

    @metadata.setter
    def metadata(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata

    def save(self, path: ModelFile, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the fitted model to one file, which `sapwood.load` opens.

        Parameters
        ----------
        path : str, path or binary file object
            A path is replaced atomically. A file object is written at its position, and is left open.
        metadata : dict, optional
            JSON values to save in place of the model's own `metadata`.
        """
        metadata = vars(self).get("_metadata", {}) if metadata is None else metadata
        write_saved(path, replace(self._to_saved(), metadata=metadata))

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments.

        Parameters
        ----------
        **params : dict
            Arguments by name. `estimator__max_depth` sets an argument of a nested estimator.

        Returns
        -------
        Self
            The estimator.
        """
        accepted = self._get_param_names()
        for name in params:
            if name not in accepted and (hint := name_hint(type(self), name)):
                raise SettingError(f"{type(self).__name__} has no parameter {name!r}. {hint}")
        super().set_params(**params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags

    def _keep_arguments(self, given: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as attributes, untouched, as scikit-learn requires."""
        for name, value in given.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _not_fitted(self) -> Exception:
        return NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")  # type: ignore[no-any-return]

    def _dataset(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        schema: Schema | None = None,
        targets: tuple[Target, ...] | None = None,
        *,
        groups: Any = None,
        time: Any = None,
        seed: int | None = None,
        **row_inputs: Any,
    ) -> Dataset:
        """Training rows under this estimator's arguments. Scores of free text obey `groups` and `time`."""
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        dataset = make_dataset(
            X,
            y,
            sample_weight,
            replace(self._dataset_options(), schema=schema, targets=targets),
            **row_inputs,
        )
        if not self._takes_several_targets:
            if len(dataset.targets) > 1:
                raise DataError(
                    f"{type(self).__name__} predicts one target, but y has {len(dataset.targets)} columns."
                )
            if len(y.shape if hasattr(y, "shape") else as_array(y).shape) == 2:
                message = "A column-vector y was passed when a 1d array was expected; its one column is used."
                warn(message, DataConversionWarning)
        if not dataset.schema.text_columns:
            return dataset
        if getattr(self, "warm_start", False):  # a later fit's rows would be scored by weights that saw them
            raise SettingError("warm_start cannot be used with text_features; fit all the trees at once.")
        if schema is not None:
            return dataset
        seed = seed_from(vars(self).get("random_state") or 0) if seed is None else seed
        return with_text_features(dataset, self._as_learned, split_of(dataset, seed, X, groups, time))

    def _as_learned(self, source: Source) -> Source:
        """The rows under the labels that scores of free text should predict."""
        return source

    def _dataset_options(self) -> DatasetOptions:
        return DatasetOptions(
            is_classifier(self),
            getattr(self, "class_weight", None),
            getattr(self, "categorical_features", None),
            getattr(self, "monotonic_cst", None),
            text_features=getattr(self, "text_features", False),
            pos_label=getattr(self, "pos_label", None),
        )

    def _argument_to_save(self, name: str) -> Any:
        return getattr(self, name)

    def _to_saved(self) -> Saved:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()
        own_class = next(kind for kind in type(self).__mro__ if _is_ours(kind))
        state = {name: getattr(self, name) for name in self._saved_state if hasattr(self, name)}
        arguments = {}
        for name, parameter in inspect.signature(own_class).parameters.items():
            if not is_default(
                value := _plain_argument(name, self._argument_to_save(name)), parameter.default
            ):
                arguments[name] = value
        return Saved(own_class.__name__, arguments, state, getattr(self, "model_", None))

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        unknown = saved.arguments.keys() - cls._get_param_names() | saved.state.keys() - cls._saved_state
        if unknown:
            raise UnknownFieldError(f"{cls.__name__}.{unknown.pop()}")
        estimator = cls(**saved.arguments)
        for name, value in saved.state.items():
            setattr(estimator, name, value)
        if saved.metadata:
            estimator.metadata = dict(saved.metadata)
        return estimator


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("sapwood.")


def _plain_argument(name: str, value: Any) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # its draws are spent, and what a later fit needs is in the state
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist") and not isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if callable(value):
        raise ModelFileError(f"A model file holds only plain data, so it cannot hold {name}={value!r}.")
    return list(value) if isinstance(value, set | frozenset | range) else value


class TreeEstimator(TreeExplainable, Exportable, Estimator):
    """An estimator whose fitted form, `model_`, is a tree model."""

    model_: FittedModel
    n_jobs: int | None

    @property
    def schema_(self) -> Schema:
        return self._model.schema

    @property
    def n_outputs_(self) -> int:
        return len(self._model.targets)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the total gain, with derived features counted for their source."""
        gains = self.schema_.by_column(self._model.ensemble.gains(len(self.schema_.features)))
        return np.asarray(gains / (gains.sum() or 1))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Class labels or numbers; one column for each target of a multi-output model.
        """
        return self._model.predict(X, self.n_jobs)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the target of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        object
            A class label or a number.
        """
        return self._model.predict_one(row)

    @property
    def _model(self) -> FittedModel:
        if "model_" not in vars(self):
            raise self._not_fitted()
        return self.model_

    @property
    def _trees(self) -> FittedModel:
        """The model, for methods that only work on a pure tree model."""
        return self._model

    def _leaves(self, X: Any) -> np.ndarray:
        return self._model.engine.leaves(encode(self.schema_, X), thread_count(self.n_jobs))

    def _staged_scores(self, X: Any, trees_a_stage: int) -> Iterator[np.ndarray]:
        model, rows = self._model, encode(self.schema_, X)
        stages = model.engine.staged_scores(rows, trees_a_stage)
        return map(model.offset_of(rows).__add__, stages) if model.schema.offsets else stages

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        estimator = super()._from_saved(saved)
        if saved.model is None:
            raise ValueError("it has no trees")
        require(
            (saved.model.target.classes is not None) == is_classifier(estimator),
            "its target is of the wrong kind",
        )
        estimator.model_ = saved.model
        return estimator


class TreeClassifier(Classifier, TreeEstimator):
    """A tree estimator that predicts classes."""

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of those where there are several targets."""
        classes = [target.classes for target in self._model.targets]
        return classes[0] if len(classes) == 1 else classes

    @property
    def n_classes_(self) -> Any:
        return len(self.classes_) if self.n_outputs_ == 1 else np.array([len(own) for own in self.classes_])

    def predict_proba(self, X: Any) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`. A multi-output model gives a list, with one array for each target.
        """
        return self._model.predict_proba(X, self.n_jobs)

    def predict_log_proba(self, X: Any) -> Any:
        """Predict the logarithms of class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The natural logarithm of `predict_proba`.
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(own) for own in shares] if isinstance(shares, list) else np.log(shares)

    def predict_proba_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the class probabilities of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        ndarray of shape (n_classes,)
            The probabilities, in the order of `classes_`.
        """
        return self._model.predict_proba_one(row)


class TreeRegressor(Regressor, Calibratable, TreeEstimator):
    """A tree estimator that predicts numbers."""
