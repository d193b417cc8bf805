"""Auto: a blend of cross-validated boosters that needs no tuning."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from sapwood.data.dataset import Dataset
from sapwood.data.gaps import with_gap
from sapwood.data.leaks import warn_of_leaks
from sapwood.data.source import MemorySource, Source
from sapwood.data.split import split_of
from sapwood.estimators.classifier import Classifier, decision_function
from sapwood.estimators.inspection.leaderboard import Leaderboard
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.boosting_params import has_log_target, make_objective
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.learn.auto.blend import fit_blend
from sapwood.learn.auto.member import ExternalModel
from sapwood.learn.auto.policy import EFFORTS
from sapwood.learn.auto.weights import LeaderboardEntry
from sapwood.learn.boosting.fit import as_learned
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.objectives import REGRESSION_LOSSES
from sapwood.learn.objectives.classification import LogLossObjective
from sapwood.learn.source_summary import keep_source_summary
from sapwood.metrics.base import Metric
from sapwood.model.encoding_ranks import with_ranked_encodings
from sapwood.model.file.records import from_plain, to_plain
from sapwood.model.file.store import Saved
from sapwood.runtime import clock, progress
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count


@dataclass(frozen=True)
class _Leaderboard:
    standings: tuple[LeaderboardEntry, ...]


class _Auto(TreeEstimator):
    _saved_state = ("validation_loss_",)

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
            Added to each row's raw score. A column's name is remembered, and that column is not split on.
            If values are given, `predict` needs them too.
        exposure : array-like, str or None, default=None
            Under a log link, a positive factor of each row's prediction. It is given as `offset` is.

        Returns
        -------
        Self
            The fitted estimator.
        """
        time = with_gap(time, gap)
        seed, n_threads = seed_from(self.random_state), thread_count(self.n_jobs)
        deadline = clock.monotonic() + checked(self, "time_limit", none=math.inf)
        dataset = self._dataset(
            X, y, sample_weight, groups=groups, time=time, seed=seed, offset=offset, exposure=exposure
        )
        params = self._boosting_params(dataset.targets[0].n_classes)
        classes, split = dataset.targets[0].classes, split_of(dataset, seed, X, groups, time)
        if dataset.monotonic.any() and (self.neural or (classes is not None and len(classes) > 2)):
            raise SettingError("monotonic_cst needs a number or two classes to predict, and neural=False.")
        if self.neural and dataset.schema.text_columns:
            raise SettingError("text_features needs neural=False, since the table transformer reads no text.")
        has_own_loss = getattr(self, "loss", "squared_error") != "squared_error" or params.log_target
        if self.neural and (has_own_loss or dataset.schema.offsets):
            raise SettingError("loss, target_transform, offset and exposure need neural=False.")
        effort, scoring, networks = EFFORTS[checked(self, "effort")], self._scoring_metric(dataset), None
        if checked(self, "neural"):
            from sapwood.estimators.table_transformer import fold_networks

            networks = fold_networks(dataset, split, seed, n_threads)
        warn_of_leaks(dataset, by_group=groups is not None or time is not None)
        with progress.printing(self.verbose):
            external = None if networks is None else ExternalModel("Table transformer", networks.fit)
            blend = fit_blend(dataset, params, split, seed, n_threads, deadline, external, effort, scoring)
        self.model_, self.validation_loss_ = blend.model, blend.curve
        self.leaderboard_ = Leaderboard(blend.leaderboard)
        if networks is not None and blend.external_weight:
            self.model_ = networks.beside(blend.model, blend.external_weight)
        keep_source_summary(self.model_, MemorySource(dataset, *split), n_threads)
        if isinstance(self, Regressor) and blend.out_of_fold is not None:
            self._keep_errors(dataset, split, blend.out_of_fold)
        return self

    def _scoring_metric(self, dataset: Dataset) -> Metric | None:
        if self.scoring is None or (isinstance(self.scoring, str) and self.scoring == "loss"):
            return None
        from sapwood.metrics.scorers import metric_for

        return metric_for(self.scoring, dataset.targets[0], dataset.y[:, 0])

    def _as_learned(self, source: Source) -> Source:
        return as_learned(source, self._boosting_params(source.target.n_classes))

    def _boosting_params(self, n_classes: int) -> BoostingParams:
        if n_classes:
            return BoostingParams(LogLossObjective(n_classes if n_classes > 2 else 1))
        checked(self, "loss")  # refuses even a saved function, which has no loss to blend by
        return BoostingParams(make_objective(self, REGRESSION_LOSSES, 0), log_target=has_log_target(self))

    @property
    def feature_importances_(self) -> Any:
        """Each input column's share of the total gain, with derived features counted for their source."""
        if not self.model_.is_trees:
            raise AttributeError(
                "A blend that includes a transformer has no gains; use permutation_importance."
            )
        return super().feature_importances_

    def _to_saved(self) -> Saved:
        saved = super()._to_saved()
        state = saved.state | {"leaderboard": to_plain(_Leaderboard(tuple(self.leaderboard_)))}
        if self.model_.is_trees:
            return replace(saved, state=state)
        from sapwood.neural.table.blend import MixedScorer

        assert saved.model is not None
        scorer = saved.model.scorer
        assert isinstance(scorer, MixedScorer)
        trees = with_ranked_encodings(scorer.trees)
        schema = trees.schema.with_markers(saved.model.schema.marker_texts)
        mixed = replace(saved.model, schema=schema, scorer=replace(scorer, trees=trees))
        return replace(saved, state=state | {"mixed": to_plain(mixed)}, model=None)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        state, model = dict(saved.state), saved.model
        leaderboard = from_plain(_Leaderboard, state.pop("leaderboard"))
        if "mixed" in state:
            from sapwood.neural.table.blend import restored

            model = restored(state.pop("mixed"))
        estimator = super()._from_saved(replace(saved, state=state, model=model))
        estimator.leaderboard_ = Leaderboard(leaderboard.standings)
        return estimator


class AutoClassifier(Classifier, _Auto):
    """The most accurate classifier without tuning: a blend of cross-validated boosters.

    Unlike boosters, with and without generated features, are bagged over folds and weighted out of fold.
    Takes numeric, categorical, text and date columns with missing values, without preprocessing.

    Parameters
    ----------
    effort : "low", "normal" or "high", default="normal"
        How much time to spend on accuracy. "low" takes under half the usual time. "high" takes up to ten
        times as long, on more folds, rounds, features and members, and gives a larger model.
    scoring : str, callable or None, default=None
        The metric that weighs the members and orders the leaderboard: a scikit-learn name, a scorer or a
        function `f(y_true, y_pred)`. None uses the loss, by which the members always learn.
    time_limit : float or None, default=None
        The seconds that `fit` may take, not counting first-time compilation. With a limit, the model depends
        on the machine's speed; without one, it is reproducible.
    neural : bool, default=False
        Whether the table transformer joins the blend. It needs the `neural` extra. A blend that gives it
        weight has no SHAP values and cannot be exported.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.
    class_weight : dict, "balanced" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.
    pos_label : class label or None, default=None
        Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None takes 1,
        True or "yes", and of other labels the rarer.

    Attributes
    ----------
    leaderboard_ : list
        The blend, its members and some simpler models, down to a constant, best first. Each has `name`,
        `loss`, `weight` and `seconds`. The loss is out-of-fold log-loss or RMSE. It is slightly optimistic,
        since the same rows chose the rounds and the weights. With `scoring`, that metric is each one's
        `score`, is named in its `metric`, and sets the order. Empty for under 20 rows.
    validation_loss_ : ndarray
        The out-of-fold loss after each round, for the booster with the most weight.
    classes_ : ndarray
        The sorted class labels.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int
        The number of classes.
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
    >>> from sapwood import AutoClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = AutoClassifier(random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    decision_function = decision_function

    def __init__(
        self,
        *,
        effort: str = "normal",
        scoring: Any = None,
        time_limit: float | None = None,
        neural: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class AutoRegressor(Regressor, _Auto):
    """The most accurate regressor without tuning: a blend of cross-validated boosters.

    Unlike boosters, with and without generated features, are bagged over folds and weighted out of fold.
    Takes numeric, categorical, text and date columns with missing values, without preprocessing.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie".
    alpha : float, default=0.9
        The quantile to fit or, for the Huber loss, the fraction of errors that count as small.
    power : float, default=1.5
        For the Tweedie loss, the power of the mean that the variance follows, between 1 and 2.
    target_transform : "log" or None, default=None
        Fit the logarithm of a positive target. Predictions are then geometric means, near the median.
    effort : "low", "normal" or "high", default="normal"
        How much time to spend on accuracy. "low" takes under half the usual time. "high" takes up to ten
        times as long, on more folds, rounds, features and members, and gives a larger model.
    scoring : str, callable or None, default=None
        The metric that weighs the members and orders the leaderboard: a scikit-learn name, a scorer or a
        function `f(y_true, y_pred)`. None uses the loss, by which the members always learn.
    time_limit : float or None, default=None
        The seconds that `fit` may take, not counting first-time compilation. With a limit, the model depends
        on the machine's speed; without one, it is reproducible.
    neural : bool, default=False
        Whether the table transformer joins the blend. It needs the `neural` extra. A blend that gives it
        weight has no SHAP values and cannot be exported.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.

    Attributes
    ----------
    leaderboard_ : list
        The blend, its members and some simpler models, down to a constant, best first. Each has `name`,
        `loss`, `weight` and `seconds`. The loss is out of fold, by default the RMSE. It is slightly
        optimistic, since the same rows chose the rounds and the weights. With `scoring`, that metric is each
        one's `score`, is named in its `metric`, and sets the order. Empty for under 20 rows.
    validation_loss_ : ndarray
        The out-of-fold loss after each round, for the booster with the most weight.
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
    >>> from sapwood import AutoRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = AutoRegressor(random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        alpha: float = 0.9,
        power: float = 1.5,
        target_transform: str | None = None,
        effort: str = "normal",
        scoring: Any = None,
        time_limit: float | None = None,
        neural: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
    ) -> None:
        self._keep_arguments(locals())
