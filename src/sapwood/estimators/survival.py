"""Gradient boosting for the time until an event."""

import operator
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sapwood.data.labels import Labels, concatenate_labels
from sapwood.data.roles import Roles
from sapwood.data.source import Batch, Source
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.shared.boosting_base import validation_sets
from sapwood.estimators.shared.boosting_params import Auto
from sapwood.estimators.shared.ordering import OrderBoosting
from sapwood.explain.importance import Importance
from sapwood.learn.boosting.callbacks import Callback
from sapwood.learn.boosting.fit import Boosted
from sapwood.learn.boosting.held_out_risks import held_out_risks
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.objectives import SURVIVAL_LOSSES
from sapwood.learn.objectives.survival import AftObjective, SurvivalObjective
from sapwood.learn.survival_curves import fit_curves, saved_curves
from sapwood.metrics.base import Metric
from sapwood.metrics.tasks import SURVIVAL
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, SapwoodError, SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.runtime.threads import thread_count
from sapwood.table.columns import Numbers
from sapwood.table.frames import as_column

if TYPE_CHECKING:
    from sapwood.report.page import Report


class GradientBoostingSurvival(OrderBoosting):
    """Histogram gradient boosting for the time until an event, where some rows have not had it yet.

    `predict` gives a risk, higher for a sooner event, and `predict_survival` the survival curves. Settings
    left at "auto" are chosen by the loss on validation rows.

    Parameters
    ----------
    loss : "cox" or "aft", default="cox"
        Proportional hazards, where the risk is the log hazard ratio; or log-logistic accelerated failure
        time, where it is minus the logarithm of the median time.
    aft_scale : float or "auto", default="auto"
        For "aft", the scale of the noise in the log time. "auto" estimates it without the features.
    n_estimators : int or "auto", default="auto"
        The number of boosting rounds; with early stopping, the maximum.
    learning_rate : float or "auto", default="auto"
        The shrinkage factor applied to each tree.
    tree_shape : "best_first", "symmetric", "random_cuts" or "auto", default="auto"
        Leaf-wise growth, oblivious trees (one split a level), or extremely randomised thresholds. "auto"
        compares them on validation rows; if `max_leaf_nodes` is given, it is "best_first".
    max_leaf_nodes : int, None or "auto", default="auto"
        The maximum number of leaves in a tree. None sets no limit.
    max_depth : int, None or "auto", default=None
        The maximum depth of a tree. None and "auto" set no limit.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    subsample : float or "auto", default="auto"
        The fraction of rows sampled for each round.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        The number or fraction of features sampled at each node. None uses all.
    l2_regularization : float or "auto", default="auto"
        The L2 penalty on leaf values: added to each leaf's hessian, in units of the median row weight.
    max_bins : int, default=255
        The maximum number of bins for a feature, from 2 to 255. Missing values get one more.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    target_statistics : bool or "auto", default="auto"
        Whether to add out-of-fold target encodings and frequency encodings of categorical columns.
    column_pairs : bool, list or "auto", default="auto"
        Whether to generate features from the strongest columns: arithmetic on a few numbers, a number
        relative to its mean by category, and target-encoded keys. "auto" keeps them if they lower the
        validation loss. A list such as
        `[("debt", "/", "income"), ("price", "/ mean by", "item"), ("shop", "&", "item")]` names them.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the risk must rise with it, -1 if it must fall, else 0.
    early_stopping : bool or "auto", default="auto"
        Whether validation rows choose the number of rounds. "auto" means yes, unless `n_estimators` is given
        without `n_iter_no_change` or `X_val`, or the table has under 10 rows.
    validation_fraction : float or "auto", default="auto"
        The fraction of rows held out for early stopping.
    refit : bool or "auto", default="auto"
        Whether the model is fitted again on all rows after early stopping. "auto" does so, unless a large
        table held out under 4%. With False the held-out rows never train, even in a plain fit.
    n_iter_no_change : int, None or "auto", default=None
        The number of rounds without improvement before stopping. None and "auto" derive it from the learning
        rate.
    tol : float, default=0.0
        The smallest decrease in validation loss that counts as an improvement.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted model.
    verbose : int, default=0
        If positive, prints progress and losses to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.
    scoring : str or None, default=None
        "harrell_c" stops the fit by that metric. None uses the loss, which is steadier.
    callbacks : list of callables or None, default=None
        Each is called with a `BoostingRound` after every round, and ends the run by returning True.
    max_set_categories : int, None or "auto", default="auto"
        A column with more categories than this is split only by its target encoding. None sets no limit.
    subsample_method : "uniform", "gradient" or "auto", default="auto"
        "gradient" prefers rows with large gradients, and reweights them. "auto" uses it on tables of 500,000
        rows or more, with early stopping and no given `subsample`.
    l1_regularization : float, default=0.0
        The L1 penalty on leaf values: taken off the size of each leaf's gradient.
    min_child_weight : float or "auto", default="auto"
        The minimum sum of hessians in a leaf. "auto" is 0.001, or none where the hessian is constant.
    min_split_gain : float, default=0.0
        The gain that a split must exceed: twice the fall in the loss, as XGBoost's `gamma`.
    interaction_cst : list of lists of columns, "pairwise", "no_interactions" or None, default=None
        Only columns of one group may share a path. Columns in no group form one more group.

    Attributes
    ----------
    n_estimators_ : int
        The number of rounds in the model.
    learning_rate_ : float
        The learning rate that was used.
    tree_shape_ : str
        The tree shape that was used.
    validation_loss_ : ndarray
        The validation loss after each round of early stopping.
    history_ : dict
        The learning curves, such as `history_["validation"]["cox_loss"]`.
    best_params_ : dict
        The arguments with every choice filled in. A new estimator with these repeats the predictions.
    feature_importances_ : ndarray
        Each column's share of the total gain.
    n_outputs_ : int
        The number of targets.
    schema_ : Schema
        The name, kind and categories inferred for each column, in `schema_.columns`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The column names seen in `fit`, if the table had names.

    Examples
    --------
    >>> from sapwood import GradientBoostingSurvival
    >>> X = {"plan": ["basic", "pro"] * 40}
    >>> months, left = [2, 14, 4, 18, 6, 24, 9, 24] * 10, [1, 1, 1, 1, 1, 0, 0, 0] * 10
    >>> model = GradientBoostingSurvival(random_state=0).fit(X, months, event=left)
    >>> (model.predict_survival({"plan": ["basic", "pro"]}, [12]) > 0.5).tolist()
    [[False], [True]]
    """

    _losses, _task = dict(SURVIVAL_LOSSES), SURVIVAL
    _saved_state = (*OrderBoosting._saved_state, "_baseline_hazard")  # type: ignore[assignment]

    _baseline_hazard: dict[str, Any]

    def __init__(
        self,
        *,
        loss: str = "cox",
        aft_scale: float | Auto = "auto",
        n_estimators: int | Auto = "auto",
        learning_rate: float | Auto = "auto",
        tree_shape: str = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | Auto | None = None,
        min_samples_leaf: float | Auto = "auto",
        min_samples_split: float = 2,
        subsample: float | Auto = "auto",
        max_features: float | str | None = "auto",
        l2_regularization: float | Auto = "auto",
        max_bins: int = 255,
        categorical_features: Any = None,
        target_statistics: bool | Auto = "auto",
        column_pairs: Any = "auto",
        monotonic_cst: Any = None,
        early_stopping: bool | Auto = "auto",
        validation_fraction: float | Auto = "auto",
        refit: bool | Auto = "auto",
        n_iter_no_change: int | Auto | None = None,
        tol: float = 0.0,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
        scoring: Any = None,
        callbacks: Sequence[Callback] | None = None,
        max_set_categories: int | Auto | None = "auto",
        subsample_method: str = "auto",
        l1_regularization: float = 0.0,
        min_child_weight: float | Auto = "auto",
        min_split_gain: float = 0.0,
        interaction_cst: Any = None,
    ) -> None:
        self._keep_arguments(locals())

    def fit(  # type: ignore[override]
        self,
        X: Any,
        time: Any,
        event: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        event_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> Self:
        """Fit the model to a table and its right-censored times.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        time : array-like
            For each row, a number: how long until the event or, if there was none, how long it was observed.
        event : array-like or str
            1 or True where the event happened, 0 or False where the time is censored; or the name of a
            column, which is then not split on. It is required.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        X_val : table, list of tables or None, default=None
            Validation rows, which are never trained on. Of several sets, the first stops the fit.
        y_val : array-like, list of them or None, default=None
            The time of each validation row.
        event_val : array-like, str, list of them or None, default=None
            The event of each validation row, if `event` is not a column's name.
        sample_weight_val : array-like, list of them or None, default=None
            The weight of each validation row.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name. Validation splits keep a group's rows together.
        callbacks : list of callables or None, default=None
            For this fit, in addition to the constructor's `callbacks`.

        Returns
        -------
        Self
            The fitted estimator.
        """
        if isinstance(time, str):
            raise SettingError(
                f"time takes the values, not a name: take column {time!r} out of X and pass it."
            )
        validation = validation_sets(X_val, y_val, sample_weight=sample_weight_val, event=event_val)
        return self._fit_ordered(X, time, event, sample_weight, validation, groups, None, callbacks)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Predict the probability that each row has not had the event by each time.

        The curves are calibrated on out-of-fold risks. They step at the training rows' events, and are level
        after the last of them.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        times : float or sequence of float
            Times from 0 up, in the unit of `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_times)
            The probabilities, which never rise with time.
        """
        column = as_column([times] if np.isscalar(times) else times, "times")
        if not isinstance(column, Numbers) or column.missing().any() or (column.values < 0).any():
            raise SettingError("times must be numbers from 0 up, in the unit of the times given to fit.")
        risks, kept = self.predict(X), self._baseline_hazard
        if kept["rounds"] != self.n_estimators_:
            raise SapwoodError(
                "A truncated model has no survival curves; fit it again with its best_params_."
            )
        return saved_curves(kept, risks, column.values)

    def score(self, X: Any, time: Any, event: Any = None, sample_weight: Any = None) -> float:
        """Compute Harrell's C of the predictions.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        time : array-like
            Each row's time, until the event or until censoring.
        event : array-like, str or None, default=None
            Each row's event, or a column's name. None takes the column that `fit` was given.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        float
            The share of comparable pairs of rows in which the sooner has the higher risk; 0.5 is chance.
        """
        return self._score(X, time, event, sample_weight)

    def permutation_importance(  # type: ignore[override]
        self,
        X: Any,
        time: Any,
        event: Any = None,
        sample_weight: Any = None,
        *,
        n_repeats: int = 5,
        random_state: RandomState = 0,
    ) -> Importance:
        """Measure how much Harrell's C falls when each column is shuffled.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        time : array-like
            Each row's time, until the event or until censoring.
        event : array-like, str or None, default=None
            Each row's event, or a column's name. None takes the column that `fit` was given.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        n_repeats : int, default=5
            The number of shuffles of each column.
        random_state : int, NumPy generator or None, default=0
            Seeds the shuffles.

        Returns
        -------
        Importance
            Has `columns`, `values`, `standard_errors`, `metric` and its unshuffled value, `loss`.
        """
        return self._importance(X, time, event, sample_weight, n_repeats, random_state)

    def report(  # type: ignore[override]
        self, X: Any, time: Any, event: Any = None, sample_weight: Any = None, *, held_out: bool | None = None
    ) -> "Report":
        """Build an HTML report on how well the model orders these rows, and why.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        time : array-like
            Each row's time, until the event or until censoring.
        event : array-like, str or None, default=None
            Each row's event, or a column's name. None takes the column that `fit` was given.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        held_out : bool or None, default=None
            Whether the model was fitted without these rows. Unless it is True, the report warns that its
            scores may be optimistic.

        Returns
        -------
        Report
            Has `verdict`, `html` and `save(path)`. Notebooks display it.
        """
        return self._report(X, time, event, sample_weight, held_out)

    def _metric_named(self, name: str) -> Metric:
        if name != SURVIVAL.metric.name:
            raise SettingError(
                f"A survival model's scoring must be None or 'harrell_c', not {self.scoring!r}."
            )
        return SURVIVAL.metric

    def _check_roles(self, roles: Roles) -> None:
        super()._check_roles(roles)
        if roles.time is not None:
            raise SettingError("A survival model cannot be split by a time column; its time is the target.")

    def _continuing(self, params: BoostingParams, has_validation_rows: bool) -> BoostingParams:
        if self.loss != self._baseline_hazard["loss"]:
            raise SettingError(
                "A warm start cannot change between 'cox' and 'aft', whose risks differ in scale."
            )
        return super()._continuing(params, has_validation_rows)

    def _boost(self, source: Source, params: BoostingParams, *args: Any, **kwargs: Any) -> Self:
        labels, objective = concatenate_labels(source.reduce(_labels_of, operator.add)), params.objective
        assert isinstance(objective, SurvivalObjective)
        if not np.any(labels.event):
            raise DataError("Every row is censored, so there is no event to learn from; 1 marks an event.")
        if (scale := checked(self, "aft_scale")) is not None and isinstance(objective, AftObjective):
            objective = replace(objective, scale=scale)
        return super()._boost(source, replace(params, objective=objective.for_times(labels)), *args, **kwargs)

    def _learn_from(
        self,
        boosted: Boosted,
        source: Source,
        validation: Sequence[Source],
        params: BoostingParams,
        monotonic: np.ndarray,
        seed: int,
    ) -> FittedModel:
        labels = concatenate_labels(source.reduce(_labels_of, operator.add))
        n_threads = thread_count(self.n_jobs)
        curves = fit_curves(
            labels, held_out_risks(boosted, source, params, labels, monotonic, seed, n_threads)
        )
        self._baseline_hazard = {
            "loss": self.loss,
            "rounds": boosted.model.ensemble.n_trees,
            **asdict(curves),
        }
        return boosted.model


def _labels_of(batch: Batch) -> list[Labels]:
    return [batch.labels]
