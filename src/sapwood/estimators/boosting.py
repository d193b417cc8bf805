"""Gradient boosting."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from sapwood.estimators import arguments
from sapwood.estimators.base import TreeClassifier, TreeEstimator, TreeRegressor
from sapwood.learn.boosting.defaults import FEWEST_ROWS_TO_STOP_EARLY, SHAPES, UNLIMITED, Wishes
from sapwood.learn.boosting.fit import fit_boosting
from sapwood.learn.boosting.losses import LossName
from sapwood.learn.dataset import Dataset, Reading, make_dataset
from sapwood.learn.folds import NEVER_HELD, Holdout, Lots, draw_lots
from sapwood.learn.leaks import warn_of_leaks
from sapwood.learn.source import MemorySource, Source
from sapwood.model.predictor import Model
from sapwood.runtime import progress
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count
from sapwood.table.bins import MOST_BINS
from sapwood.table.encoding import encode
from sapwood.table.schema import UNSEEN, Schema
from sapwood.table.target import Target

Auto = Literal["auto"]

_SHARED_PARAMETERS = """n_estimators : int or "auto", default="auto"
        Rounds of boosting; with early stopping, the most that are tried.
    learning_rate : float or "auto", default="auto"
        The factor that shrinks each tree.
    tree_shape : "best_first", "symmetric", "random_cuts" or "auto", default="auto"
        Whether a tree takes its best split next, one test a level, or the best of a few drawn cuts.
        "auto" tries each on held-out rows; with a given `max_leaf_nodes` it is "best_first".
    max_leaf_nodes : int, None or "auto", default="auto"
        The most leaves in a tree. None sets no limit.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_leaf : int, float or "auto", default="auto"
        The fewest rows in a leaf, as a count or a share.
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split, as a count or a share.
    subsample : float or "auto", default="auto"
        The share of rows that each round sees.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        The features that each node chooses among. None means all.
    l2_regularization : float or "auto", default="auto"
        Added to each leaf's hessian, in units of the median row weight.
    max_bins : int, default=255
        The most bins for an ordered feature, from 2 to 255. Missing values have a further one.
    categorical_features : list of names or positions, or a mask, default=None
        Number columns to take as categories. Text and category columns need no naming.
    target_statistics : bool or "auto", default="auto"
        Whether categories also get out-of-fold target statistics and frequencies.
    column_pairs : bool or "auto", default="auto"
        Whether trees may test differences, sums, products and ratios of the strongest number columns.
        "auto" keeps them where held-out rows gain. They need early stopping.
    monotonic_cst : dict or list of -1, 0 and 1, default=None
        Columns in which the prediction may only fall or only rise.
    early_stopping : bool or "auto", default="auto"
        Whether held-out rows choose the number of rounds. "auto" means yes, unless `n_estimators` is
        given without `n_iter_no_change` or `X_val`, or the table has under 60 rows.
    validation_fraction : float or "auto", default="auto"
        The share of rows held out for early stopping; the model is then refitted on all rows.
    n_iter_no_change : int or None, default=None
        The rounds without improvement that end the search. None follows the learning rate.
    tol : float, default=0.0
        The least fall in validation loss that counts as an improvement.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the present model.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, generator or None, default=None
        Seeds the sampling and the holdout.
    n_jobs : int or None, default=None
        Threads; None uses every core that the process may. The model does not depend on it.

    Attributes
    ----------
    n_estimators_ : int
        The rounds in the model.
    learning_rate_ : float
        The rate that was used.
    tree_shape_ : str
        The shape that was used.
    validation_loss_ : ndarray
        The held-out loss after each round that early stopping tried; for the squared error, the RMSE.
    feature_importances_ : ndarray
        Each input column's share of the total gain.
    schema_ : Schema
        The columns as they were understood."""


class _GradientBoosting(TreeEstimator):
    _saved_state = ("learning_rate_", "tree_shape_", "validation_loss_", "_seed", "_saw_all_rows")

    loss: str
    n_estimators: int | Auto
    learning_rate: float | Auto
    max_leaf_nodes: int | Auto | None
    max_depth: int | None
    min_samples_leaf: float | Auto
    min_samples_split: float
    subsample: float | Auto
    max_features: float | str | None
    l2_regularization: float | Auto
    max_bins: int
    monotonic_cst: Any
    target_statistics: bool | Auto
    early_stopping: bool | Auto
    validation_fraction: float | Auto
    n_iter_no_change: int | None
    tol: float
    warm_start: bool
    verbose: int
    random_state: RandomState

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

        `X_val` and `y_val`, if given, choose the number of rounds and are never trained on. `groups` or
        `time` (a value for each row, or a column's name) governs every inner split: a group's rows stay
        together, or later rows judge what was learned from earlier ones.
        """
        warm = arguments.flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        earlier = self.model_ if warm else None
        dataset = self._dataset(
            X, y, sample_weight, *(() if earlier is None else (earlier.schema, earlier.targets))
        )
        seed = seed_from(self.random_state) if earlier is None else self._seed
        validates = any(part is not None for part in (X_val, y_val, sample_weight_val))
        wishes = self._wishes(dataset.schema, dataset.n_rows, dataset.targets[0], validates)
        if earlier is not None:
            wishes = self._continuing(wishes, validates)
            _refuse_new_categories(dataset)
        elif wishes.stops_early:
            warn_of_leaks(dataset, by_group=groups is not None)

        datasets, lots = [dataset], Lots(np.full(dataset.n_rows, NEVER_HELD, np.uint8))
        if groups is not None or time is not None or (wishes.stops_early and not validates):
            lots = draw_lots(dataset, seed, X, groups, time)
        if validates:
            datasets.append(self._validation_rows(dataset, wishes, X_val, y_val, sample_weight_val))
            held = np.zeros(datasets[1].n_rows, np.uint8)
            lots = lots._replace(of_rows=np.append(np.maximum(lots.of_rows, 1), held))
        given = Holdout(0, 1) if validates else None
        return self._boost(MemorySource(datasets, *lots), wishes, dataset.monotonic, seed, given, earlier)

    def _fit_source(self, source: Source, monotonic: np.ndarray, seed: int) -> Self:
        """Fit afresh to rows that are already encoded and have lots, wherever they are."""
        wishes = self._wishes(source.schema, source.n_rows, source.target, False)
        return self._boost(source, wishes, monotonic, seed)

    @property
    def n_estimators_(self) -> int:
        return self._model.ensemble.n_trees // len(self._model.ensemble.base)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The predictions after each round."""
        return map(self._model.labels_from, self._rounds(X))

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in each tree: rows x rounds, and x scores for a classifier."""
        model = self._model
        leaves = model.engine.leaves(encode(model.schema, X), thread_count(self.n_jobs))
        if model.target.classes is None:
            return leaves
        return leaves.reshape(len(leaves), self.n_estimators_, len(model.ensemble.base))

    def _rounds(self, X: Any) -> Iterator[np.ndarray]:
        return self._staged_scores(X, len(self._model.ensemble.base))

    def _boost(
        self,
        source: Source,
        wishes: Wishes,
        monotonic: np.ndarray,
        seed: int,
        given: Holdout | None = None,
        earlier: Model | None = None,
    ) -> Self:
        with progress.printing(self.verbose):
            boosted = fit_boosting(
                source, wishes, monotonic, seed, thread_count(self.n_jobs), given=given, earlier=earlier
            )
        self.model_, self.learning_rate_ = boosted.model, boosted.settings.learning_rate
        self.tree_shape_, self.validation_loss_ = boosted.shape, boosted.validation_loss
        self._seed: int = seed
        self._saw_all_rows = wishes.refits or not wishes.stops_early or given is not None
        return self

    def _checked_loss(self, n_classes: int) -> tuple[LossName, float]:
        raise NotImplementedError

    def _wishes(self, schema: Schema, n_rows: int, target: Target, has_validation_rows: bool) -> Wishes:
        def given(name: str, check: Any, *limits: Any, none: Any = ...) -> Any:
            value = getattr(self, name)
            if value is None and none is not ...:
                return none
            return None if isinstance(value, str) and value == "auto" else check(name, value, *limits)

        n_rounds = given("n_estimators", arguments.whole, 1)
        patience = given("n_iter_no_change", arguments.whole, 1, none=None)
        stops_early = given("early_stopping", arguments.flag)
        if stops_early is None:
            by_default = n_rounds is None and n_rows >= FEWEST_ROWS_TO_STOP_EARLY
            stops_early = has_validation_rows or patience is not None or by_default
        features_a_node = None
        if given("max_features", arguments.feature_count, len(schema.features)) is not None:
            features_a_node = functools.partial(arguments.feature_count, "max_features", self.max_features)
        if given("column_pairs", arguments.flag) and not stops_early:
            raise SettingError(
                "column_pairs=True needs early stopping, whose held-out rows choose the pairs."
            )
        shape = given("tree_shape", arguments.one_of, SHAPES)
        if shape == "symmetric" and self.monotonic_cst is not None:
            raise SettingError("Symmetric trees cannot keep monotonic_cst; choose another tree_shape.")
        return Wishes(
            *self._checked_loss(0 if target.classes is None else len(target.classes)),
            stops_early=stops_early,
            refits=not self.warm_start,
            n_rounds=n_rounds,
            learning_rate=given("learning_rate", arguments.real, "(0, inf)"),
            most_leaves=given("max_leaf_nodes", arguments.whole, 2, none=UNLIMITED),
            most_depth=min(given("max_depth", arguments.whole, 1, none=None) or UNLIMITED, UNLIMITED),
            fewest_rows=given("min_samples_leaf", arguments.row_count, n_rows),
            fewest_rows_to_split=arguments.row_count("min_samples_split", self.min_samples_split, n_rows, 2),
            row_share=given("subsample", arguments.real, "(0, 1]"),
            shape=shape,
            features_a_node=features_a_node,
            column_pairs=given("column_pairs", arguments.flag),
            l2=given("l2_regularization", arguments.real, "[0, inf)"),
            most_bins=arguments.whole("max_bins", self.max_bins, 2, MOST_BINS),
            target_statistics=given("target_statistics", arguments.flag),
            validation_share=given("validation_fraction", arguments.real, "(0, 1)"),
            patience=patience,
            tolerance=arguments.real("tol", self.tol, "[0, inf)"),
        )

    def _continuing(self, wishes: Wishes, has_validation_rows: bool) -> Wishes:
        """The wishes for adding rounds to the present model."""
        if wishes.n_rounds is not None and wishes.n_rounds < self.n_estimators_:
            raise SettingError(
                f"With warm_start, n_estimators must be at least the {self.n_estimators_} already fitted."
            )
        if wishes.stops_early and self._saw_all_rows and not has_validation_rows:
            raise SettingError(
                "The model has seen all its rows, so none are left to stop a warm start early; "
                "give n_estimators with early_stopping=False, or X_val and y_val."
            )
        if (wishes.loss == "poisson") != (self.model_.ensemble.link == "exp"):
            raise SettingError("A warm start cannot change to or from the Poisson loss.")
        shape = wishes.shape or ("best_first" if self.monotonic_cst is not None else self.tree_shape_)
        return replace(wishes, learning_rate=wishes.learning_rate or self.learning_rate_, shape=shape)

    def _validation_rows(
        self, dataset: Dataset, wishes: Wishes, X_val: Any, y_val: Any, weight: Any
    ) -> Dataset:
        if X_val is None or y_val is None:
            raise DataError("X_val and y_val must be given together, and sample_weight_val needs both.")
        if not wishes.stops_early:
            raise SettingError("X_val and y_val are for early stopping, but early_stopping is False.")
        classify, class_weight = dataset.targets[0].classes is not None, getattr(self, "class_weight", None)
        return make_dataset(
            X_val,
            y_val,
            weight,
            Reading(classify, class_weight, schema=dataset.schema, targets=dataset.targets),
        )


class GradientBoostingClassifier(TreeClassifier, _GradientBoosting):
    __doc__ = f"""Boosted histogram trees for two or more classes.

    Parameters
    ----------
    loss : "log_loss", default="log_loss"
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        n_estimators: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        tree_shape: str = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | Auto = "auto",
        min_samples_split: float = 2,
        subsample: float | Auto = "auto",
        max_features: float | str | None = "auto",
        l2_regularization: float | Auto = "auto",
        max_bins: int = 255,
        categorical_features: Any = None,
        target_statistics: bool | Auto = "auto",
        column_pairs: bool | Auto = "auto",
        monotonic_cst: Any = None,
        class_weight: Any = None,
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        n_iter_no_change: int | None = None,
        tol: float = 0.0,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def decision_function(self, X: Any) -> np.ndarray:
        """Log-odds of the second class; with more than two classes, rows x scores before the softmax."""
        return _squeezed(self._model.scores(X, self.n_jobs))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return map(_squeezed, self._rounds(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """The class probabilities after each round."""
        return map(self._model.probabilities_from, self._rounds(X))

    def _checked_loss(self, n_classes: int) -> tuple[LossName, float]:
        if n_classes > 2 and self.monotonic_cst is not None:
            raise SettingError(
                "monotonic_cst needs two classes; with more, no one score rises with a column."
            )
        arguments.one_of("loss", self.loss, ("log_loss",))
        return "log_loss", 0.5


class GradientBoostingRegressor(TreeRegressor, _GradientBoosting):
    __doc__ = f"""Boosted histogram trees for a number.

    Parameters
    ----------
    loss : "squared_error", "absolute_error", "huber", "quantile" or "poisson", default="squared_error"
    alpha : float, default=0.9
        The quantile to fit or, for Huber's loss, the share of errors that count as small.
    {_SHARED_PARAMETERS}
    """

    alpha: float

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        n_estimators: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        tree_shape: str = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | Auto = "auto",
        min_samples_split: float = 2,
        subsample: float | Auto = "auto",
        max_features: float | str | None = "auto",
        l2_regularization: float | Auto = "auto",
        max_bins: int = 255,
        categorical_features: Any = None,
        target_statistics: bool | Auto = "auto",
        column_pairs: bool | Auto = "auto",
        monotonic_cst: Any = None,
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        n_iter_no_change: int | None = None,
        tol: float = 0.0,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Rows x quantiles of the target, from the errors behind `predict_interval`. They never cross."""
        return self._model.predict_quantiles(X, quantiles, self.n_jobs)

    def _checked_loss(self, n_classes: int) -> tuple[LossName, float]:
        names: tuple[LossName, ...] = ("squared_error", "absolute_error", "huber", "quantile", "poisson")
        return arguments.one_of("loss", self.loss, names), arguments.real("alpha", self.alpha, "(0, 1)")


def _refuse_new_categories(dataset: Dataset) -> None:
    for index in dataset.schema.used:
        column = dataset.schema.columns[index]
        if column.kind == "category" and (dataset.features.column(index) == UNSEEN).any():
            raise DataError(
                f"Column {column.name!r} has categories that the first fit never saw, "
                "which a warm start cannot learn; fit afresh."
            )


def _squeezed(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else scores
