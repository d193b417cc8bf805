"""Gradient boosting for ranking."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sapwood.data.gaps import with_gap
from sapwood.data.labels import read_row_inputs
from sapwood.data.source import Batch, Source
from sapwood.estimators.shared.boosting_base import validation_sets
from sapwood.estimators.shared.boosting_params import Auto
from sapwood.estimators.shared.ordering import OrderBoosting
from sapwood.explain.importance import Importance
from sapwood.learn.boosting.callbacks import Callback
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.objectives import RANKING_LOSSES
from sapwood.metrics.base import Metric
from sapwood.metrics.ranking import Ndcg
from sapwood.metrics.tasks import RANKING
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.table.frames import as_table

if TYPE_CHECKING:
    from sapwood.report.page import Report


class GradientBoostingRanker(OrderBoosting):
    """Histogram gradient boosting that orders the rows of each query by relevance (LambdaMART).

    `predict` gives a score, higher for a more relevant row, that compares only rows of one query. Settings
    left at "auto" are chosen by NDCG@10 on whole held-out queries.

    Parameters
    ----------
    loss : "lambdarank", default="lambdarank"
        A logistic loss on pairs of rows, weighted by the change in NDCG that swapping them would make.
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
        By column: 1 if the score must rise with it, -1 if it must fall, else 0.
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
        The metric that stops the fit: "ndcg_at_5", or any other depth. None uses NDCG@10.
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
        Minus the validation NDCG@10, after each round of early stopping.
    history_ : dict
        The learning curves, such as `history_["validation"]["ndcg_at_10"]`.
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
    >>> from sapwood import GradientBoostingRanker
    >>> X = {"search": [row // 4 for row in range(120)], "price": [40, 10, 30, 20] * 30}
    >>> model = GradientBoostingRanker(random_state=0).fit(X, [0, 2, 0, 1] * 30, query="search")
    >>> model.predict({"price": [40, 10, 20]}).argsort()[::-1].tolist()
    [1, 2, 0]
    """

    _losses, _task = RANKING_LOSSES, RANKING

    def __init__(
        self,
        *,
        loss: str = "lambdarank",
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
        y: Any,
        query: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        query_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
        callbacks: Sequence[Callback] | None = None,
    ) -> Self:
        """Fit the model to a table, in any order of rows.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : array-like
            The relevance of each row, from 0 to 30; higher is better.
        query : array-like or str
            Each row's query, or the name of a column, which is then not split on. It is required.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row. In NDCG, a query counts by the mean of its rows' weights.
        X_val : table, list of tables or None, default=None
            Validation rows, which are never trained on. Of several sets, the first stops the fit.
        y_val : array-like, list of them or None, default=None
            The relevance of each validation row.
        query_val : array-like, str, list of them or None, default=None
            The query of each validation row, if `query` is not a column's name.
        sample_weight_val : array-like, list of them or None, default=None
            The weight of each validation row.
        groups : array-like, str or None, default=None
            Each row's group of whole queries, or a column's name. Validation splits keep it together.
        time : array-like, str or None, default=None
            The time of each row's query, or a column's name. Validation queries are then the latest.
        gap : number, duration, str or None, default=None
            The time left out before the validation queries, such as "7d". For dates, a bare number is days.
        callbacks : list of callables or None, default=None
            For this fit, in addition to the constructor's `callbacks`.

        Returns
        -------
        Self
            The fitted estimator.
        """
        table = as_table(X)
        codes = read_row_inputs({"query": self._required(query)}, table)["query"]
        if groups is None and time is None and codes.any():
            groups = codes
        validation = validation_sets(X_val, y_val, sample_weight=sample_weight_val, query=query_val)
        return self._fit_ordered(
            table, y, query, sample_weight, validation, groups, with_gap(time, gap), callbacks
        )

    def score(self, X: Any, y: Any, query: Any = None, sample_weight: Any = None) -> float:
        """Compute NDCG@10 of the predictions.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The relevance of each row.
        query : array-like, str or None, default=None
            Each row's query, or a column's name. None takes the column that `fit` was given.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        float
            The mean over the queries that have a relevant row; 1 is perfect.
        """
        return self._score(X, y, query, sample_weight)

    def permutation_importance(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        query: Any = None,
        sample_weight: Any = None,
        *,
        n_repeats: int = 5,
        random_state: RandomState = 0,
    ) -> Importance:
        """Measure how much NDCG@10 falls when each column is shuffled.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The relevance of each row.
        query : array-like, str or None, default=None
            Each row's query, or a column's name. None takes the column that `fit` was given.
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
        return self._importance(X, y, query, sample_weight, n_repeats, random_state)

    def report(  # type: ignore[override]
        self, X: Any, y: Any, query: Any = None, sample_weight: Any = None, *, held_out: bool | None = None
    ) -> "Report":
        """Build an HTML report on how well the model orders these rows, and why.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The relevance of each row.
        query : array-like, str or None, default=None
            Each row's query, or a column's name. None takes the column that `fit` was given.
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
        return self._report(X, y, query, sample_weight, held_out)

    def _metric_named(self, name: str) -> Metric:
        if not (match := re.fullmatch(r"ndcg(?:(?:_at_|@)([1-9][0-9]{0,8}))?", name)):
            raise SettingError(
                f"A ranker's scoring must be None or such as 'ndcg_at_5', not {self.scoring!r}."
            )
        return Ndcg(depth=int(match[1] or 10))

    def _boost(self, source: Source, params: BoostingParams, *args: Any, **kwargs: Any) -> Self:
        pairs = source.reduce(_queries_and_folds, np.union1d)
        if len(np.unique(pairs >> 16)) < len(pairs):
            if source.ordering == "rows":
                raise DataError("Every row has the same query, so none can be held out for early stopping.")
            raise DataError(
                "A query's rows differ in their group or time, so a split by that would divide it."
            )
        return super()._boost(source, params, *args, **kwargs)


def _queries_and_folds(batch: Batch) -> np.ndarray:
    """The distinct pairs of a query and a fold id, each as one number."""
    assert batch.labels.query is not None
    pairs = batch.labels.query.astype(np.int64) << 16 | batch.fold_ids
    return np.unique(pairs[np.diff(pairs, prepend=-1) != 0])
