"""Additive models: an intercept, a curve for each column, and a few pairs."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.gaps import with_gap
from sapwood.data.leaks import warn_of_leaks
from sapwood.data.source import MemorySource
from sapwood.data.split import split_of
from sapwood.estimators.classifier import Classifier, decision_function
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.boosting_params import (
    check_monotone_target,
    has_log_target,
    interaction_groups,
    make_objective,
)
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.explain.additive.terms import Terms
from sapwood.learn.additive.fit import AdditiveFit, fit_additive
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.objectives import REGRESSION_LOSSES
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.classification import LogLossObjective
from sapwood.learn.source_summary import keep_source_summary
from sapwood.model.additive.scorer import AdditiveScorer, additive_scorer
from sapwood.model.checks import require
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.runtime import progress
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count
from sapwood.table.frames import as_table
from sapwood.table.target import weights_of

if TYPE_CHECKING:
    import polars as pl


class _Additive(TreeEstimator):
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
        offset: Any = None,
        exposure: Any = None,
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
        groups : array-like, str or None, default=None
            Each row's group, or a column's name. Validation splits keep a group's rows together.
        time : array-like, str or None, default=None
            Each row's time, or a column's name. Validation rows are then later than training rows.
        gap : number, duration, str or None, default=None
            The time left out before the validation rows, such as "7d". For dates, a bare number is days.
        offset : array-like, str or None, default=None
            Added to each row's raw score. A column's name is remembered, and that column gets no term.
            If values are given, `predict` needs them too.
        exposure : array-like, str or None, default=None
            Under a log link, a positive factor of each row's prediction. It is given as `offset` is.

        Returns
        -------
        Self
            The fitted estimator.
        """
        time, seed, n_threads = with_gap(time, gap), seed_from(self.random_state), thread_count(self.n_jobs)
        dataset = self._dataset(
            X, y, sample_weight, groups=groups, time=time, seed=seed, offset=offset, exposure=exposure
        )
        params, split = self._params(dataset), split_of(dataset, seed, X, groups, time)
        warn_of_leaks(dataset, by_group=groups is not None or time is not None)
        if dataset.targets[0].n_classes == 1:  # whose share is the one score
            fitted = AdditiveFit(AdditiveScorer(np.ones(1), ()), None, None)
        else:
            with progress.printing(self.verbose):
                fitted = fit_additive(dataset, params, split, n_threads)
        model = FittedModel(dataset.schema, dataset.targets, fitted.scorer, _facts(params, fitted))
        if getattr(self, "class_weight", None) is not None:
            model.facts.class_weights = _class_weights(dataset, weights_of(sample_weight, as_table(X).n_rows))
        keep_source_summary(model, MemorySource(dataset, *split), n_threads)
        self.model_ = model
        if isinstance(self, Regressor) and fitted.out_of_fold is not None:
            self._keep_errors(dataset, split, fitted.out_of_fold)
        return self

    @property
    def terms_(self) -> Terms:
        """The whole model: each term's bands, effects, spread, rows and importance."""
        return Terms(self.model_)

    @property
    def banding_(self) -> dict[str, Any] | None:
        """What `max_bands` cost: the held-out `loss` and `unbanded_loss`, by the named `metric`."""
        banding = self.model_.facts.banding
        return None if banding is None else dict(banding)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the terms' importance; a pair's is shared by its two columns."""
        sizes = np.zeros(len(self.schema_.features))
        for term in additive_scorer(self.model_.scorer).terms:
            sizes[list(term.features)] += term.importance / len(term.axes)
        return np.asarray(self.schema_.by_column(sizes) / (sizes.sum() or 1))

    def to_frame(self) -> "pl.DataFrame":
        """List every band of every term.

        Returns
        -------
        polars.DataFrame
            What `terms_.to_frame()` gives.
        """
        return self.terms_.to_frame()

    def to_table(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        points: float | None = None,
        odds: float | None = None,
        pdo: float | None = None,
    ) -> "pl.DataFrame":
        """Export the model as a table with a line for each band, from which alone rows can be scored.

        It holds effects; under a log link also multipliers, and with `points` a scorecard's whole points.

        Parameters
        ----------
        path : str or path or None, default=None
            A file to write it to, such as a .csv or an .xlsx.
        points, odds, pdo : float or None, default=None
            For a scorecard, such as 600, 50 and 20: at a total of `points` the odds against the positive
            class are `odds` to 1, and each `pdo` points more double them.

        Returns
        -------
        polars.DataFrame
            The base, each term's bands and, for two classes, the cutoff.

        Raises
        ------
        ExportError
            The model needs something that the table cannot represent exactly.
        """
        from sapwood.export.additive.scorecard import checked_scale
        from sapwood.export.additive.table import band_table, write_band_table

        table = band_table(self.model_, checked_scale(points, odds, pdo))
        if path is not None:
            write_band_table(table, path)
        return table

    def _objective(self, n_classes: int) -> Objective:
        if n_classes:
            return LogLossObjective(n_classes if n_classes > 2 else 1)
        return make_objective(self, REGRESSION_LOSSES, 0)

    def _params(self, dataset: Dataset) -> AdditiveParams:
        check_monotone_target(self, dataset.targets[0])
        return AdditiveParams(
            self._objective(dataset.targets[0].n_classes),
            n_pairs=checked(self, "n_pairs"),
            max_bands=checked(self, "max_bands"),
            interactions=interaction_groups(self.interaction_cst, dataset.schema),
            log_target=has_log_target(self),
        )

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        estimator = super()._from_saved(saved)
        require(isinstance(estimator.model_.scorer, AdditiveScorer), "it has no terms")
        return estimator


def _class_weights(dataset: Dataset, given: np.ndarray | None) -> list[float]:
    """By how much `class_weight` multiplied each class's total weight."""
    given = given if given is None or dataset.kept is None else given[dataset.kept]
    codes, n_classes = dataset.y[:, 0], dataset.targets[0].n_classes
    before, after = (np.bincount(codes, weights, n_classes) for weights in (given, dataset.weight))
    return list((after / np.where(before > 0, before, 1)).tolist())


def _facts(params: AdditiveParams, fitted: AdditiveFit) -> TrainingFacts:
    facts = TrainingFacts(deviance_power=params.objective.variance_power)
    if fitted.loss is None or fitted.unbanded_loss is None:
        return facts
    losses = {"loss": float(fitted.loss), "unbanded_loss": float(fitted.unbanded_loss)}
    metric = "rmse_of_logs" if params.log_target else params.objective.metric.name
    return replace(facts, banding={"max_bands": params.max_bands, "metric": metric, **losses})


class AdditiveClassifier(Classifier, _Additive):
    """A classifier that people can read in full: an intercept, a curve for each column, and a few pairs.

    The log-odds are a sum of one entry from each of the tables in `terms_`, which are boosted and bagged.
    Takes numeric, categorical and date columns with missing values, without preprocessing.

    Parameters
    ----------
    n_pairs : int or "auto", default="auto"
        The most terms for pairs of columns; 0 gives curves alone. "auto" keeps those that clearly lower the
        held-out loss.
    max_bands : int or None, default=None
        The most bands for a column, beside those for missing and unseen values. Their edges are round, and
        the model is fitted again on them. `banding_` says what that cost.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.
    interaction_cst : list of lists of columns, "pairwise", "no_interactions" or None, default=None
        Only columns of one group may form a pair. Columns in no group form one more group.
    class_weight : dict, "balanced" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
    pos_label : class label or None, default=None
        Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None takes 1,
        True or "yes", and of other labels the rarer.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.

    Attributes
    ----------
    terms_ : Terms
        The `intercept`, and by name each term's `bands`, `effects`, `spread`, `rows` and `importance`. It has
        `to_frame()` and `plot()`, and so has each term.
    banding_ : dict or None
        With `max_bands`, the held-out `loss` and the `unbanded_loss`, by the named `metric`.
    classes_ : ndarray
        The sorted class labels.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int
        The number of classes.
    feature_importances_ : ndarray
        Each column's share of the terms' importance.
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
    >>> from sapwood import AdditiveClassifier
    >>> X = {"months": list(range(0, 240, 2)), "plan": ["basic", "pro"] * 60}
    >>> y = ["leaves"] * 60 + ["leaves", "stays"] * 30
    >>> model = AdditiveClassifier(n_pairs=0, random_state=0).fit(X, y)
    >>> model.terms_.names
    ['months', 'plan']
    >>> model.predict_one({"months": 201, "plan": "pro"})
    'stays'
    """

    decision_function = decision_function

    def __init__(
        self,
        *,
        n_pairs: int | str = "auto",
        max_bands: int | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        class_weight: Any = None,
        pos_label: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())


class AdditiveRegressor(Regressor, _Additive):
    """A regressor that people can read in full: an intercept, a curve for each column, and a few pairs.

    The prediction, or its logarithm, is a sum of one entry from each of the tables in `terms_`, which are
    boosted and bagged. Takes numeric, categorical and date columns with missing values, as they are.

    Parameters
    ----------
    loss : "squared_error", "poisson", "gamma" or "tweedie", default="squared_error"
        Under "poisson", "gamma" and "tweedie" the link is the logarithm, so the terms multiply.
    power : float, default=1.5
        For the Tweedie loss, the power of the mean that the variance follows, between 1 and 2.
    target_transform : "log" or None, default=None
        Fit the logarithm of a positive target. Predictions are then geometric means, near the median.
    n_pairs : int or "auto", default="auto"
        The most terms for pairs of columns; 0 gives curves alone. "auto" keeps those that clearly lower the
        held-out loss.
    max_bands : int or None, default=None
        The most bands for a column, beside those for missing and unseen values. Their edges are round, and
        the model is fitted again on them. `banding_` says what that cost.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.
    interaction_cst : list of lists of columns, "pairwise", "no_interactions" or None, default=None
        Only columns of one group may form a pair. Columns in no group form one more group.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.

    Attributes
    ----------
    terms_ : Terms
        The `intercept`, and by name each term's `bands`, `effects`, `spread`, `rows` and `importance`. It has
        `to_frame()` and `plot()`, and so has each term.
    banding_ : dict or None
        With `max_bands`, the held-out `loss` and the `unbanded_loss`, by the named `metric`.
    feature_importances_ : ndarray
        Each column's share of the terms' importance.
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
    >>> from sapwood import AdditiveRegressor
    >>> X = {"area": list(range(40, 280, 2)), "city": ["Leeds", "York"] * 60}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> city = AdditiveRegressor(random_state=0).fit(X, y).terms_["city"]
    >>> {band.label: round(effect, -1) for band, effect in zip(city.bands, city.effects.tolist())}["York"]
    50.0
    """

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        power: float = 1.5,
        target_transform: str | None = None,
        n_pairs: int | str = "auto",
        max_bands: int | None = None,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())
