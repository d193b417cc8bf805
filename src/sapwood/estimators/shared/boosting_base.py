"""What the gradient boosting estimators share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from sapwood.data.dataset import Dataset, DatasetOptions, make_dataset
from sapwood.data.gaps import with_gap
from sapwood.data.leaks import warn_of_leaks
from sapwood.data.source import Batch, MemorySource, Source
from sapwood.data.split import given_split, split_of
from sapwood.estimators.parameters import checks
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.shared.boosting_params import (
    boosting_params,
    chosen_arguments,
    has_log_target,
    make_objective,
)
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.export.one_tree import one_tree
from sapwood.export.outline import NodeLabel, node_labels, tree_text
from sapwood.export.rules import TreeReader
from sapwood.export.svg import Svg, tree_svg, written_to
from sapwood.learn.boosting.callbacks import Callback, History, continued
from sapwood.learn.boosting.fit import Boosted, as_learned, fit_boosting
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.boosting.rounds import MAX_ROUNDS, Monitor
from sapwood.learn.constraints import check_kept
from sapwood.learn.intervals.fit import validation_split, with_intervals
from sapwood.learn.objectives.base import Objective
from sapwood.learn.source_summary import keep_source_summary
from sapwood.metrics.base import Metric
from sapwood.model.fitted import FittedModel
from sapwood.model.training_summary import without_predictions
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SapwoodError, SettingError, counted
from sapwood.runtime.seeds import seed_from
from sapwood.runtime.threads import thread_count
from sapwood.table.offsets import check_same_columns, with_offsets
from sapwood.table.schema import Schema
from sapwood.table.target import Target

_SCORING_SAMPLE_ROWS = 2000


class BaseGradientBoosting(TreeEstimator):
    _losses: ClassVar[dict[str, type[Objective]]]

    history_: History
    _chosen: dict[str, Any] | None = None

    _saved_state = (
        "learning_rate_",
        "tree_shape_",
        "validation_loss_",
        "history_",
        "_chosen",
        "_seed",
        "_saw_all_rows",
    )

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
        gap: Any = None,
        callbacks: Sequence[Callback] | None = None,
        offset: Any = None,
        exposure: Any = None,
        offset_val: Any = None,
        exposure_val: Any = None,
    ) -> Self:
        """Fit the model to a table and its target.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        X_val : table, list of tables or None, default=None
            Validation rows, which are never trained on. Of several sets, the first stops the fit.
        y_val : array-like, list of them or None, default=None
            The target of each validation row.
        sample_weight_val : array-like, list of them or None, default=None
            The weight of each validation row.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name. Validation splits keep a group's rows together.
        time : array-like, str or None, default=None
            Each row's time, or a column's name. Validation rows are then later than training rows.
        gap : number, duration, str or None, default=None
            The time left out before the validation rows, such as "7d". For dates, a bare number is days.
        callbacks : list of callables or None, default=None
            For this fit, in addition to the constructor's `callbacks`.
        offset : array-like, str or None, default=None
            Added to each row's raw score. A column's name is remembered, and that column is not split on.
            If values are given, `predict` needs them too.
        exposure : array-like, str or None, default=None
            Under a log link, a positive factor of each row's prediction. It is given as `offset` is.
        offset_val : array-like, list of them or None, default=None
            The offset of each validation row, if `offset` is not a column's name.
        exposure_val : array-like, list of them or None, default=None
            The exposure of each validation row, likewise.

        Returns
        -------
        Self
            The fitted estimator.
        """
        time = with_gap(time, gap)
        validation = validation_sets(
            X_val, y_val, sample_weight=sample_weight_val, offset=offset_val, exposure=exposure_val
        )
        offsets = {"offset": offset, "exposure": exposure}
        return self._fit_rows(X, y, sample_weight, offsets, validation, groups, time, callbacks)

    @property
    def best_params_(self) -> dict[str, Any]:
        """The arguments with every choice filled in: a new estimator with these repeats the predictions."""
        if self._chosen is None:
            raise AttributeError("best_params_ is set by fit; a model from an earlier release has none.")
        return {**self.get_params(deep=False), **self._chosen}

    @property
    def n_estimators_(self) -> int:
        return self.model_.ensemble.n_trees // len(self.model_.ensemble.base)

    def staged_predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> Iterator[np.ndarray]:
        """Predict after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        iterator of ndarray
            The result of `predict` after each round.
        """
        table = with_offsets(self.schema_, X, offset=offset, exposure=exposure)
        return map(self.model_.labels_from, self._rounds(table))

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_rounds)
            Leaf indices. A classifier adds a third axis, for the trees of a round.
        """
        model, leaves = self.model_, self.model_.leaves(X, self.n_jobs)
        if model.target.classes is None and len(model.targets) == 1:
            return leaves
        return leaves.reshape(len(leaves), self.n_estimators_, len(model.ensemble.base))

    def truncate(self, n_rounds: int) -> Self:
        """Keep only the first rounds, in place.

        `history_` and `best_params_` follow. Prediction intervals, a threshold and a calibration were
        made for the whole model, so they are dropped.

        Parameters
        ----------
        n_rounds : int
            The number of rounds to keep, from 1 to `n_estimators_`.

        Returns
        -------
        Self
            The estimator.
        """
        model, n_rounds = self.model_, checks.whole("n_rounds", n_rounds, 1, max(self.n_estimators_, 1))
        if n_rounds >= self.n_estimators_:
            return self
        self.model_ = replace(
            model.with_ensemble(model.ensemble.select(0, n_rounds * len(model.ensemble.base))),
            targets=tuple(replace(own, threshold=None, calibration=()) for own in model.targets),
            facts=without_predictions(model.facts),
            intervals=None,
        )
        if self._chosen is not None:  # a model from an earlier release has neither
            self.history_ = continued(self.history_, n_rounds, {})
            self._chosen = self._chosen | {"n_estimators": n_rounds}
        return self

    def to_svg(
        self, path: str | os.PathLike[str] | None = None, *, tree: int = 0, max_depth: int | None = None
    ) -> Svg:
        """Draw one of the trees. A leaf shows what it adds to the raw score.

        Parameters
        ----------
        path : str, path or None, default=None
            A file to write the drawing to.
        tree : int, default=0
            The tree's number, counted from 0 as in `to_frame`.
        max_depth : int or None, default=None
            The deepest level to draw. None draws all.

        Returns
        -------
        str
            The SVG text, which notebooks display.
        """
        return written_to(path, tree_svg(*_labelled_tree(self.model_, tree, max_depth)))

    def to_text(self, *, tree: int = 0, max_depth: int | None = None) -> str:
        """Describe one of the trees as indented text. A leaf shows what it adds to the raw score.

        Parameters
        ----------
        tree : int, default=0
            The tree's number, counted from 0 as in `to_frame`.
        max_depth : int or None, default=None
            The deepest level to show. None shows all.

        Returns
        -------
        str
            A line for each node, indented four spaces further than its parent's.
        """
        return tree_text(_labelled_tree(self.model_, tree, max_depth)[1])

    def _objective(self, n_classes: int) -> Objective:
        return make_objective(self, self._losses, n_classes)

    def _boosting_params(
        self, schema: Schema, n_rows: int, targets: tuple[Target, ...], has_validation_rows: bool
    ) -> BoostingParams:
        objective = self._objective(targets[0].n_classes)
        return boosting_params(self, objective, schema, n_rows, targets, has_validation_rows)

    def _as_learned(self, source: Source) -> Source:
        objective = self._objective(source.target.n_classes)
        return as_learned(source, BoostingParams(objective, log_target=has_log_target(self)))

    def _dataset_options(self) -> DatasetOptions:
        return replace(super()._dataset_options(), adds_categories=True)

    def _rounds(self, X: Any) -> Iterator[np.ndarray]:
        return self.model_.staged_scores(X, len(self.model_.ensemble.base))

    def _fit_rows(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        row_inputs: Mapping[str, Any],
        validation: list[dict[str, Any]],
        groups: Any,
        time: Any,
        callbacks: Sequence[Callback] | None,
    ) -> Self:
        """`row_inputs` are further fields of `Labels`; `validation` comes from `validation_sets`."""
        warm = checked(self, "warm_start") and self.__sklearn_is_fitted__()
        earlier = self.model_ if warm else None
        seed = seed_from(self.random_state) if earlier is None else self._seed
        if earlier is not None:
            check_same_columns(earlier.schema, row_inputs)
        dataset = self._dataset(
            X,
            y,
            sample_weight,
            *(() if earlier is None else (earlier.schema, earlier.targets)),
            groups=groups,
            time=time,
            seed=seed,
            **row_inputs,
        )
        params = self._boosting_params(dataset.schema, dataset.n_rows, dataset.targets, bool(validation))
        if earlier is not None:
            params = self._continuing(params, bool(validation))
            check_kept(earlier, dataset.monotonic, params.interactions)
            earlier = replace(earlier, schema=dataset.schema)
        elif params.stops_early:
            warn_of_leaks(dataset, by_group=groups is not None or time is not None)
        if params.holds_out and not validation:
            split = split_of(dataset, seed, X, groups, time)
        else:
            split = given_split(dataset, X, groups, time, seed)
        sets = [self._validation_source(dataset, **own) for own in validation]
        source = MemorySource(dataset, *split)
        return self._boost(source, params, dataset.monotonic, seed, sets, earlier, callbacks)

    def _fit_source(self, source: Source, monotonic: np.ndarray, seed: int) -> Self:
        """Fit afresh to rows that are already encoded and have fold ids, wherever they are."""
        params = self._boosting_params(source.schema, source.n_rows, source.targets, False)
        return self._boost(source, params, monotonic, seed)

    def _boost(
        self,
        source: Source,
        params: BoostingParams,
        monotonic: np.ndarray,
        seed: int,
        validation: Sequence[Source] = (),
        earlier: FittedModel | None = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> Self:
        monitor, n_threads = self._monitor(source, params, callbacks), thread_count(self.n_jobs)
        with progress.printing(self.verbose):
            boosted = fit_boosting(
                source,
                params,
                monotonic,
                seed,
                n_threads,
                validation_sets=validation,
                earlier=earlier,
                monitor=monitor,
            )
        history = boosted.history
        if earlier is not None:
            history = continued(getattr(self, "history_", {}), self.n_estimators_, history)
        boosted = replace(
            boosted, model=self._learn_from(boosted, source, validation, params, monotonic, seed)
        )
        keep_source_summary(boosted.model, source, n_threads)
        self.model_, self.learning_rate_ = boosted.model, boosted.plan.tree_params.learning_rate
        self.tree_shape_, self.validation_loss_ = boosted.plan.shape, boosted.validation_loss
        self.history_ = history
        self._seed: int = seed
        self._saw_all_rows = not params.is_warm or not params.stops_early or bool(validation)
        self._chosen = {"random_state": seed}
        if self._saw_all_rows:  # else only the same early stopping holds out the same rows
            self._chosen |= chosen_arguments(params, boosted, self.n_estimators_, source.is_sparse)
        return self

    def _learn_from(
        self,
        boosted: Boosted,
        source: Source,
        validation: Sequence[Source],
        params: BoostingParams,
        monotonic: np.ndarray,
        seed: int,
    ) -> FittedModel:
        """The model with what is learned from its out-of-fold scores: for one number, intervals."""
        model, errors = boosted.model, boosted.out_of_fold
        is_one_number = len(source.targets) == 1 and not source.target.n_classes
        if errors is None or not (is_one_number and params.objective.predicts_target):
            return model
        if not (validation and isinstance(rows := validation[0], MemorySource)):
            return with_intervals(model, source, errors, monotonic, is_refitted=not boosted.unseen)
        held_out = MemorySource(rows.dataset, *validation_split(rows.n_rows, source))
        errors = replace(errors, folds=())
        return with_intervals(model, held_out, errors, monotonic, is_refitted=False, training=source)

    def _monitor(
        self, source: Source, params: BoostingParams, more_callbacks: Sequence[Callback] | None
    ) -> Monitor:
        callbacks = [*_callback_list(self.callbacks), *_callback_list(more_callbacks)]
        scoring = []
        if self.scoring is not None and not (isinstance(self.scoring, str) and self.scoring == "loss"):
            from sapwood.metrics.scorers import named_apart

            scoring = [named_apart(own, params.objective.metric) for own in self._scoring_metrics(source)]
        return Monitor(scoring, callbacks, bool(self.verbose and self.verbose > 0))

    def _scoring_metrics(self, source: Source) -> list[Metric]:
        from sapwood.metrics.scorers import metric_for

        y = source.reduce(_each_kind_of_target, lambda one, other: np.vstack([one, other]))
        return [metric_for(self.scoring, own, y[:, at]) for at, own in enumerate(source.targets)]

    def _continuing(self, params: BoostingParams, has_validation_rows: bool) -> BoostingParams:
        """The settings for adding rounds to the present model."""
        n_rounds = params.n_rounds or (MAX_ROUNDS if params.stops_early else BOOSTING.plain_rounds)
        if n_rounds <= self.n_estimators_:
            raise SettingError(
                f"With warm_start, n_estimators must be more than the {self.n_estimators_} already fitted, "
                "or the fit would learn nothing."
            )
        if params.stops_early and self._saw_all_rows and not has_validation_rows:
            raise SettingError(
                "The model has seen all its rows, so none are left to stop a warm start early; "
                "give n_estimators with early_stopping=False, or X_val and y_val."
            )
        if params.link != self.model_.ensemble.link and self.model_.target.n_classes != 1:
            raise SettingError(
                "A warm start cannot change to or from a loss with a log link, such as Poisson."
            )
        shape = params.shape or ("best_first" if self.monotonic_cst is not None else self.tree_shape_)
        return replace(params, learning_rate=params.learning_rate or self.learning_rate_, shape=shape)

    def _validation_source(
        self, dataset: Dataset, X: Any, y: Any, sample_weight: Any, **inputs: Any
    ) -> Source:
        classify, class_weight = dataset.targets[0].classes is not None, getattr(self, "class_weight", None)
        options = DatasetOptions(classify, class_weight, schema=dataset.schema, targets=dataset.targets)
        rows = make_dataset(X, y, sample_weight, options, **inputs)
        return MemorySource(rows, np.zeros(rows.n_rows, np.uint8))

    def _argument_to_save(self, name: str) -> Any:
        """A file holds no code. The trees need none, and a refit says what it lacks."""
        if name == "callbacks":
            return None
        value = super()._argument_to_save(name)
        return "custom" if name in ("loss", "scoring") and callable(value) else value


def validation_sets(X_val: Any, y_val: Any, **row_inputs: Any) -> list[dict[str, Any]]:
    """`X`, `y` and each of the `row_inputs` for every validation set, from one set or from lists of them."""
    if X_val is None or y_val is None:
        if X_val is not None or y_val is not None or any(own is not None for own in row_inputs.values()):
            named = [f"{name}_val" for name, own in row_inputs.items() if own is not None]
            needing = f", and {named[0]} needs both" if named else ""
            raise DataError(f"X_val and y_val must be given together{needing}.")
        return []
    given = {"X": X_val, "y": y_val, **row_inputs}
    if not (isinstance(X_val, list | tuple) and len(X_val) and _is_table(X_val[0])):
        return [given]
    for name, values in given.items():
        if values is not None and not (isinstance(values, list | tuple) and len(values) == len(X_val)):
            raise DataError(f"X_val lists {counted(len(X_val), 'table')}, so {name}_val must list as many.")
    return [{name: own and own[at] for name, own in given.items()} for at in range(len(X_val))]


def _labelled_tree(
    model: FittedModel, tree: int, max_depth: int | None
) -> tuple[TreeReader, list[NodeLabel]]:
    if not model.ensemble.n_trees:
        raise SapwoodError("The model has no trees: it predicts a constant.")
    reader = one_tree(model, checks.whole("tree", tree, 0, model.ensemble.n_trees - 1))
    depth = None if max_depth is None else checks.whole("max_depth", max_depth, 0)
    return reader, node_labels(reader, depth, None)


def _is_table(item: Any) -> bool:
    """As opposed to a row, which holds single values."""
    if hasattr(item, "shape"):
        return len(item.shape) == 2
    cells = list(item.values()) if isinstance(item, Mapping) else item
    return (
        isinstance(cells, list | tuple)
        and len(cells) > 0
        and (isinstance(cells[0], Mapping) or np.ndim(cells[0]) > 0)
    )


def _callback_list(given: Any) -> list[Callback]:
    if given is not None and not (isinstance(given, list | tuple) and all(map(callable, given))):
        raise SettingError(f"callbacks must be a list of functions, not {given!r}.")
    return list(given or ())


def _each_kind_of_target(batch: Batch) -> np.ndarray:
    """A few rows x targets, with every class and both extremes among them."""
    y = batch.labels.y.reshape(len(batch.labels), -1)
    firsts = np.unique(y[:, 0], return_index=True)[1]
    return np.asarray(y[firsts[np.linspace(0, len(firsts) - 1, _SCORING_SAMPLE_ROWS).round().astype(int)]])
