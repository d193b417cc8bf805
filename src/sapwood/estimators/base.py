"""The base class of all estimators."""

import copy
import functools
import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import DataConversionWarning, NotFittedError

from sapwood.data.dataset import Dataset, DatasetOptions, make_dataset
from sapwood.data.labels import label_columns
from sapwood.data.source import Source
from sapwood.data.split import split_of
from sapwood.estimators.families import is_ours, own_class, takes_several_targets
from sapwood.estimators.inspection.probing import columns_in_use, dependence_of, probe_of
from sapwood.estimators.parameters.checks import flag, one_of, whole
from sapwood.estimators.parameters.peers import name_hint, with_name_hints
from sapwood.explain.dependence import Dependence
from sapwood.explain.drift import Drift, measure_drift
from sapwood.explain.importance import Importance, permutation_importance
from sapwood.explain.labels import EvaluationLabels, evaluation_labels
from sapwood.learn.encoders.text import with_text_features
from sapwood.model.decision import with_decision
from sapwood.model.encoding_ranks import with_ranked_encodings
from sapwood.model.file.container import ModelFile
from sapwood.model.file.records import UnknownFieldError
from sapwood.model.file.store import Saved, write_saved
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, ModelFileError, SettingError, warn
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.table.columns import RawColumn
from sapwood.table.frames import RawTable, as_array, as_table
from sapwood.table.offsets import values_as_columns, with_offsets
from sapwood.table.row_order import checking_row_order
from sapwood.table.schema import Schema
from sapwood.table.target import Target, check_complete, weights_of

if TYPE_CHECKING:
    from sapwood.report.page import Report


class Estimator(BaseEstimator):
    """An estimator that reads its rows through a schema and saves without pickle."""

    _saved_state: ClassVar[tuple[str, ...]] = ()
    """The fitted attributes, all plain values or arrays, that a file holds beside the model."""

    _metadata: dict[str, Any] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Add hints for peers' arguments, and a row order check to each method that pairs `X` with values."""
        super().__init_subclass__(**kwargs)
        if not is_ours(cls):  # a user's own methods reach these through super()
            for name in ("threshold", "metadata"):  # its own argument of this name is a plain attribute
                is_argument = name in inspect.signature(cls.__init__).parameters
                if is_argument and not any(name in vars(own) for own in cls.__mro__ if not is_ours(own)):
                    setattr(cls, name, None)
            return
        for name in vars(cls).keys() & {"__init__", "fit"}:
            setattr(cls, name, with_name_hints(vars(cls)[name]))
        for name, method in inspect.getmembers_static(cls, inspect.isfunction):
            if not name.startswith("_") and not hasattr(method, "checks_row_order"):
                parameters = inspect.signature(method).parameters
                if "X" in parameters and parameters.keys() & {"y", "sample_weight", "offset"}:
                    setattr(cls, name, checking_row_order(method))

    @functools.cached_property
    def model_(self) -> FittedModel:
        """A fit or a load sets it, and so hides this."""
        raise self._not_fitted()

    @property
    def schema_(self) -> Schema:
        """The columns as they were understood at fit."""
        return self.model_.schema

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
        if self._metadata is None:
            self._metadata = {}
        return self._metadata

    @metadata.setter
    def metadata(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            Each row's offset, if `fit` was given values; or in place of the column that it was given.
        exposure : array-like, float, str or None, default=None
            Each row's exposure, likewise. 1 gives the rate for a unit of exposure.

        Returns
        -------
        ndarray of shape (n_rows,)
            Class labels or numbers; one column for each target of a multi-output model.
        """
        model = self.model_
        return model.predict(with_offsets(model.schema, X, offset=offset, exposure=exposure), self.n_jobs)

    def permutation_importance(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n_repeats: int = 5,
        random_state: RandomState = 0,
        offset: Any = None,
        exposure: Any = None,
    ) -> Importance:
        """Measure how much the loss rises when each column is shuffled.

        The loss is log-loss for classification and RMSE for regression.

        Parameters
        ----------
        X : table
            Rows that the model was not fitted on.
        y : array-like or None, default=None
            The target of each row. An autoencoder needs none.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        n_repeats : int, default=5
            The number of shuffles of each column.
        random_state : int, NumPy generator or None, default=0
            Seeds the shuffles.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Importance
            Has `columns`, `values`, `standard_errors`, `metric` and the unshuffled `loss`.
        """
        estimator, X = self._reading_offsets(X, offset, exposure)
        return estimator._importance(X, y, None, sample_weight, n_repeats, random_state)

    def partial_dependence(
        self,
        X: Any,
        column: str | int | Sequence[str | int],
        *,
        grid: Sequence[Any] | None = None,
        grid_resolution: int = 20,
        sample_weight: Any = None,
        individual: bool = False,
        offset: Any = None,
        exposure: Any = None,
    ) -> Dependence:
        """Compute the average prediction as one column, or a pair, is set to each value of a grid.

        Parameters
        ----------
        X : table
            The rows to average over.
        column : str, int or pair of them
            The column's name or position. A pair gives two-way partial dependence.
        grid : sequence or None, default=None
            The values to try. None takes the column's most frequent categories or evenly spaced quantiles,
            and a missing value if `X` has any. A pair of columns takes a pair of grids.
        grid_resolution : int, default=20
            The maximum number of values in the default grid.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        individual : bool, default=False
            Whether to keep each row's own predictions (individual conditional expectation).
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Dependence
            Has `column`, `grid`, the `average` prediction at each grid value, `individual` and `plot()`.
        """
        max_values, individual = whole("grid_resolution", grid_resolution, 2), flag("individual", individual)
        probe, _ = probe_of(*self._reading_offsets(X, offset, exposure))
        found = dependence_of(probe, column, grid, max_values, sample_weight, individual=individual)
        if found.average.shape[-1] == 1 and not is_classifier(self):
            each = None if found.individual is None else found.individual[..., 0]
            found = replace(found, average=found.average[..., 0], individual=each)
        return replace(found, _targets=self.model_.targets)

    def drift(self, X: Any, *, ignore: Any = None) -> Drift:
        """Measure how far each column of new rows has moved from the training rows. It needs no labels.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        ignore : str, int, list or None, default=None
            Columns to leave out of the check, by name or position.

        Returns
        -------
        Drift
            Has `drifted`, the ranked `columns`, the shift in `predictions`, `n_rows` and `to_dict()`.
        """
        return measure_drift(self.model_, [X], self.n_jobs, ignore)

    def report(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        held_out: bool | None = None,
        pos_label: Any = None,
        gain: float | None = None,
        cost: float | None = None,
        offset: Any = None,
        exposure: Any = None,
    ) -> "Report":
        """Build an HTML report on how well the model predicts these rows, and why.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        held_out : bool or None, default=None
            Whether the model was fitted without these rows. Unless it is True, the report warns that its
            scores may be optimistic.
        pos_label : class label or None, default=None
            Of two classes, the one to describe, in place of the model's own `pos_label_`.
        gain, cost : float or None, default=None
            What a true positive earns and what a false positive costs. With them, the report counts profit.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Report
            Has `verdict`, `html` and `save(path)`. Notebooks display it.
        """
        estimator, X = self._reading_offsets(X, offset, exposure)
        deciding: Estimator = with_own_decision(estimator, pos_label, None, gain, cost)
        return deciding._report(X, y, None, sample_weight, held_out)

    def save(self, path: ModelFile, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the fitted model to one file, which `sapwood.load` opens.

        Parameters
        ----------
        path : str, path or binary file object
            A path is replaced atomically. A file object is written at its position, and is left open.
        metadata : dict, optional
            JSON values to save in place of the model's own `metadata`.
        """
        if metadata is None:
            metadata = {} if self._metadata is None else self._metadata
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
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.target_tags.multi_output = takes_several_targets(self)
        return tags

    def _keep_arguments(self, given: dict[str, Any]) -> None:
        """Store a constructor's `locals()` as attributes, untouched, as scikit-learn requires."""
        for name, value in given.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _keep_fit(self, model: FittedModel, state: Mapping[str, Any]) -> None:
        """Replace every fitted attribute in one step, so that a failed fit changes nothing."""
        for name in self._saved_state:
            with suppress(AttributeError):
                delattr(self, name)
        for name, value in {"model_": model, **state}.items():
            setattr(self, name, value)

    def _reading_offsets(self, X: Any, offset: Any, exposure: Any) -> tuple[Self, Any]:
        """An estimator and rows for which any offset and exposure values are columns."""
        rows = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        schema, rows = values_as_columns(self.schema_, rows)
        if schema is self.schema_:
            return self, rows
        estimator = copy.copy(self)
        estimator.model_ = replace(self.model_, schema=schema)
        return estimator, rows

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
        if not takes_several_targets(self):
            if len(dataset.targets) > 1:
                raise DataError(
                    f"{type(self).__name__} predicts one target, but y has {len(dataset.targets)} columns."
                )
            if len(y.shape if hasattr(y, "shape") else as_array(y).shape) == 2:
                message = "A column-vector y was passed when a 1d array was expected; its one column is used."
                warn(message, DataConversionWarning, kind="column_vector")
        if not dataset.schema.text_columns:
            return dataset
        if getattr(self, "warm_start", False):  # a later fit's rows would be scored by weights that saw them
            raise SettingError("warm_start cannot be used with text_features; fit all the trees at once.")
        if schema is not None:
            return dataset
        seed = seed_from(getattr(self, "random_state", None) or 0) if seed is None else seed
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

    def _evaluation_labels(self, table: RawTable, y: Any, given: Any, sample_weight: Any) -> EvaluationLabels:
        """`given` is the `query` of a ranker or the `event` of a survival model, and None for any other."""
        return evaluation_labels(self.model_.targets, y, sample_weight, table.n_rows)

    def _importance(
        self, X: Any, y: Any, given: Any, sample_weight: Any, n_repeats: int, random_state: RandomState
    ) -> Importance:
        n_repeats, seed = whole("n_repeats", n_repeats, 1), seed_from(random_state)
        probe, _ = probe_of(self, X)
        labels = self._evaluation_labels(probe.table, y, given, sample_weight)
        kept = np.flatnonzero(labels.weights)
        return permutation_importance(
            probe.take(kept), labels.take(kept), columns_in_use(self), n_repeats, seed
        )

    def _report(self, X: Any, y: Any, given: Any, sample_weight: Any, held_out: bool | None) -> "Report":
        from sapwood.estimators.inspection.reporting import make_report
        from sapwood.report.findings import Provenance

        provenance = Provenance(one_of("held_out", held_out, (None, True, False)))
        return make_report(self, X, y, sample_weight, provenance, given)

    def _as_table(self, X: Any) -> RawTable:
        """`X` as a table that `predict` accepts."""
        return as_table(X)

    def _weighted_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[np.ndarray, list[RawColumn], np.ndarray | None]:
        """Predictions as rows x targets, the columns of `y`, and the weights, less the rows of weight 0."""
        predictions = self.predict(X)
        if not (n_rows := len(predictions)):
            raise DataError("The table has no rows to score.")
        predictions = predictions.reshape(n_rows, -1)
        columns = label_columns(y, self.model_.targets, n_rows)
        if (weights := weights_of(sample_weight, n_rows)) is not None:
            kept = np.flatnonzero(weights)
            predictions, columns, weights = (
                predictions[kept],
                [own.take(kept) for own in columns],
                weights[kept],
            )
        for column in columns:
            check_complete(column)
        return predictions, columns, weights

    def _argument_to_save(self, name: str) -> Any:
        value = getattr(self, name)
        if name == "interaction_cst" and isinstance(value, list | tuple):
            return [list(group) for group in value]
        return value

    def _saved_arguments(self) -> dict[str, Any]:
        names = inspect.signature(own_class(type(self))).parameters
        return {name: plain_argument(name, self._argument_to_save(name)) for name in names}

    def _to_saved(self) -> Saved:
        model = self.model_
        if isinstance(model, FittedModel):
            model = with_ranked_encodings(model, for_warm_start=bool(getattr(self, "warm_start", False)))
        state = {name: getattr(self, name) for name in self._saved_state if hasattr(self, name)}
        # A private attribute is None until a fit has something to keep in it.
        state = {name: value for name, value in state.items() if value is not None or name.endswith("_")}
        return Saved(own_class(type(self)).__name__, self._saved_arguments(), state, model)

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


def plain_argument(name: str, value: Any) -> Any:
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # its draws are spent, and what a later fit needs is in the state
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist") and not isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if callable(value):
        raise ModelFileError(f"A model file holds only plain data, so it cannot hold {name}={value!r}.")
    return list(value) if isinstance(value, set | frozenset | range) else value


def with_own_decision(estimator: Any, *settings: Any) -> Any:
    """A copy of any estimator under the arguments of `with_decision`; itself if none is given."""
    if all(setting is None for setting in settings):
        return estimator
    if not is_classifier(estimator):
        raise SettingError("A positive class, a threshold and a gain need a classifier of two classes.")
    changed = copy.copy(estimator)
    changed.model_ = with_decision(estimator.model_, *settings)
    return changed
