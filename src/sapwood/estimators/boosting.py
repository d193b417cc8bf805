"""Gradient boosting for classes and for numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sapwood.estimators.classifier import Classifier, decision_function, squeezed
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.boosting_base import BaseGradientBoosting
from sapwood.estimators.shared.boosting_params import Auto
from sapwood.learn.boosting.callbacks import Callback
from sapwood.learn.objectives import CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from sapwood.runtime.seeds import RandomState
from sapwood.table.offsets import with_offsets


class GradientBoostingClassifier(Classifier, BaseGradientBoosting):
    """Histogram gradient boosting for classification.

    Takes numeric, categorical, text and date columns with missing values, without preprocessing. Settings
    left at "auto" are chosen on validation rows; giving `n_estimators` alone fits exactly that many rounds.

    Parameters
    ----------
    loss : "log_loss", "exponential" or callable, default="log_loss"
        The exponential loss is AdaBoost's, and needs two classes. A function `f(y, raw_score)` gets class
        positions, and returns the gradient and the hessian; their scale does not matter.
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
        By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.
    class_weight : dict, "balanced" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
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
    scoring : str, callable or None, default=None
        The metric that stops the fit: a scikit-learn name such as "roc_auc", a scorer, or a function
        `f(y_true, y_pred)`. None uses the loss, which also decides where the metric is flat. Names follow the
        positive class, as do scorers and functions that take a `pos_label`.
    callbacks : list of callables or None, default=None
        Each is called with a `BoostingRound` after every round, and ends the run by returning True.
    max_set_categories : int, None or "auto", default="auto"
        A column with more categories than this is split only by its target encoding. None sets no limit.
    pos_label : class label or None, default=None
        Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None takes 1,
        True or "yes", and of other labels the rarer.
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
        The validation loss after each round of early stopping; for the squared error, the RMSE.
    classes_ : ndarray
        The sorted class labels.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int
        The number of classes.
    history_ : dict
        The learning curves: `history_["train"]["rmse"]`, `history_["validation"]["log_loss"]` and so on.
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
    >>> from sapwood import GradientBoostingClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    _losses = CLASSIFICATION_LOSSES
    decision_function = decision_function

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "log_loss",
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
        class_weight: Any = None,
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
        pos_label: Any = None,
        subsample_method: str = "auto",
        l1_regularization: float = 0.0,
        min_child_weight: float | Auto = "auto",
        min_split_gain: float = 0.0,
        interaction_cst: Any = None,
    ) -> None:
        self._keep_arguments(locals())

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Compute the decision function after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        iterator of ndarray
            The result of `decision_function` after each round.
        """
        return map(squeezed, self._rounds(with_offsets(self.schema_, X, offset=offset)))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Predict class probabilities after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        offset : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        iterator of ndarray
            The result of `predict_proba` after each round.
        """
        return map(self.model_.probabilities_from, self._rounds(with_offsets(self.schema_, X, offset=offset)))


class GradientBoostingRegressor(Regressor, BaseGradientBoosting):
    """Histogram gradient boosting for regression.

    Takes numeric, categorical, text and date columns with missing values, without preprocessing. Settings
    left at "auto" are chosen on validation rows; giving `n_estimators` alone fits exactly that many rounds.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", or a function
        `f(y, raw_score)` that returns the gradient and the hessian, whose scale does not matter.
    alpha : float, default=0.9
        The quantile to fit or, for the Huber loss, the fraction of errors that count as small.
    power : float, default=1.5
        For the Tweedie loss, the power of the mean that the variance follows, between 1 and 2.
    target_transform : "log" or None, default=None
        Fit the logarithm of a positive target. Predictions are then geometric means, near the median.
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
        By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.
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
    scoring : str, callable or None, default=None
        The metric that stops the fit: a scikit-learn name such as "r2", a scorer, or a function
        `f(y_true, y_pred)`. None uses the loss, which also decides where the metric is flat.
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
        The validation loss after each round of early stopping; for the squared error, the RMSE.
    history_ : dict
        The learning curves: `history_["train"]["rmse"]`, `history_["validation"]["log_loss"]` and so on.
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
    >>> from sapwood import GradientBoostingRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = GradientBoostingRegressor(random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    _losses = REGRESSION_LOSSES

    def __init__(
        self,
        *,
        loss: str | Callable[..., Any] = "squared_error",
        alpha: float = 0.9,
        power: float = 1.5,
        target_transform: str | None = None,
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
