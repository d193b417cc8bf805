"""The most accurate model without tuning."""

import math
import time as clock
from dataclasses import dataclass, replace
from typing import Any, Self

from sapwood.estimators import arguments
from sapwood.estimators.base import TreeClassifier, TreeEstimator, TreeRegressor
from sapwood.estimators.calibrating import Calibratable
from sapwood.learn.auto import Guest, fit_blend
from sapwood.learn.blending import Standing
from sapwood.learn.folds import draw_lots
from sapwood.learn.leaks import warn_of_leaks
from sapwood.model.predictor import Model
from sapwood.model.records import from_plain, to_plain
from sapwood.model.store import Saved
from sapwood.runtime import progress
from sapwood.runtime.errors import SapwoodError, SettingError
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count

_SHARED_PARAMETERS = """time_limit : float or None, default=None
        Seconds that `fit` may take, not counting first-time compiling. With a limit, the model depends
        on the machine's speed; without one, it repeats exactly.
    neural : bool, default=False
        Whether the table transformer joins the blend. It needs the `neural` extra, and a blend that
        gives it weight cannot be explained by SHAP or exported.
    categorical_features : list of names or positions, or a mask, default=None
        Number columns to take as categories. Text and category columns need no naming.
    monotonic_cst : dict or list of -1, 0 and 1, default=None
        Columns in which the prediction may only fall or only rise.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, generator or None, default=None
        Seeds the folds and the sampling.
    n_jobs : int or None, default=None
        Threads; None uses every core that the process may. The model does not depend on it.

    Attributes
    ----------
    leaderboard_ : list
        Best first: the blend, its members, a small pruned tree and a model with no skill, each with
        `name`, `loss`, `weight` and `seconds`. The loss is out-of-fold log-loss or RMSE, on rows that
        also chose the rounds and the weights, so it flatters a little. Empty for under 20 rows.
    validation_loss_ : ndarray
        The heaviest tree member's out-of-fold loss after each round.
    schema_ : Schema
        The columns as they were understood."""


@dataclass(frozen=True)
class _Leaderboard:
    standings: tuple[Standing, ...]


class _Auto(TreeEstimator):
    _saved_state = ("validation_loss_",)

    time_limit: float | None
    neural: bool
    monotonic_cst: Any
    verbose: int
    random_state: RandomState

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Fit to a table and its target.

        `groups` or `time` (a value for each row, or a column's name) governs every inner split: a group's
        rows stay together, or later rows judge what was learned from earlier ones.
        """
        deadline, seed, n_threads = math.inf, seed_from(self.random_state), thread_count(self.n_jobs)
        if self.time_limit is not None:
            deadline = clock.monotonic() + arguments.real("time_limit", self.time_limit, "(0, inf]")
        dataset = self._dataset(X, y, sample_weight)
        classes, lots = dataset.targets[0].classes, draw_lots(dataset, seed, X, groups, time)
        if dataset.monotonic.any() and (self.neural or (classes is not None and len(classes) > 2)):
            raise SettingError("monotonic_cst needs a number or two classes to predict, and neural=False.")
        networks = None
        if arguments.flag("neural", self.neural):
            from sapwood.estimators.auto_networks import FoldNetworks

            networks = FoldNetworks(dataset, lots, seed, n_threads)
        warn_of_leaks(dataset, by_group=groups is not None)
        with progress.printing(self.verbose):
            guest = None if networks is None else Guest("Table transformer", networks.fit)
            blend = fit_blend(dataset, lots, seed, n_threads, deadline, guest)
        self.model_, self.leaderboard_, self.validation_loss_ = blend.model, blend.leaderboard, blend.curve
        if networks is not None and blend.guest_weight:
            self.model_ = networks.beside(blend.model, blend.guest_weight)
        if isinstance(self, Calibratable):
            self._keep_errors(dataset.features.take(blend.rows), blend.scores[:, 0], dataset.y[blend.rows, 0])
        return self

    @property
    def _trees(self) -> Model:
        if not isinstance(self._model, Model):
            raise SapwoodError(
                "This blend includes a transformer, so it is no tree model; fit with neural=False to explain "
                "or export it, or use permutation_importance."
            )
        return self._model

    @property
    def feature_importances_(self) -> Any:
        """Each input column's share of the total gain, with derived features counted for their source."""
        if not isinstance(self._model, Model):
            raise AttributeError(
                "A blend that includes a transformer has no gains; use permutation_importance."
            )
        return super().feature_importances_

    def _to_saved(self) -> Saved:
        saved = super()._to_saved()
        state = saved.state | {"leaderboard": to_plain(_Leaderboard(tuple(self.leaderboard_)))}
        if isinstance(self.model_, Model):
            return replace(saved, state=state)
        return replace(saved, state=state | {"mixed": to_plain(self.model_)}, model=None)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        state, model = dict(saved.state), saved.model
        leaderboard = from_plain(_Leaderboard, state.pop("leaderboard"))
        if "mixed" in state:
            from sapwood.estimators.auto_networks import restored

            model = restored(state.pop("mixed"))
        estimator = super()._from_saved(replace(saved, state=state, model=model))
        estimator.leaderboard_ = list(leaderboard.standings)
        return estimator


class AutoClassifier(TreeClassifier, _Auto):
    __doc__ = f"""A blend of boosters with unlike trees, each bagged over folds, for two or more classes.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows.
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        neural: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def decision_function(self, X: Any) -> Any:
        """Log-odds of the second class; with more than two classes, rows x scores before the softmax."""
        scores = self._model.scores(X, self.n_jobs)
        return scores[:, 0] if scores.shape[1] == 1 else scores


class AutoRegressor(TreeRegressor, _Auto):
    __doc__ = f"""A blend of boosters with unlike trees, each bagged over folds, for a number.

    Parameters
    ----------
    {_SHARED_PARAMETERS}
    """

    def __init__(
        self,
        *,
        time_limit: float | None = None,
        neural: bool = False,
        categorical_features: Any = None,
        monotonic_cst: Any = None,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Any:
        """Rows x quantiles of the target, from the errors behind `predict_interval`. They never cross."""
        return self._model.predict_quantiles(X, quantiles, self.n_jobs)
