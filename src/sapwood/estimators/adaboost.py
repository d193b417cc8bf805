"""AdaBoost over Sapwood's trees, which are encoded once, or over any scikit-learn estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score

from sapwood.data.dataset import DatasetOptions
from sapwood.data.gaps import with_gap
from sapwood.data.source import MemorySource
from sapwood.data.split import given_split
from sapwood.estimators.classifier import Classifier
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.members import (
    MemberTrees,
    external_rows,
    is_plain_tree,
    mean_importances,
    member_options,
    member_template,
    restored_member,
    saved_member,
    with_member_tags,
)
from sapwood.estimators.tree import DecisionTree
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.learn.source_summary import keep_source_summary
from sapwood.learn.trees.adaboost import (
    AdaBoostParams,
    Rounds,
    fit_adaboost,
    one_hot_tree,
    shares_of,
)
from sapwood.learn.trees.external import BoostedMembers, fit_boosted
from sapwood.metrics.r2 import scaled_r2
from sapwood.model.checks import is_vector, require
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count
from sapwood.table.target import class_weights


class _AdaBoost(TreeEstimator):
    _saved_state = ("estimator_weights_", "estimator_errors_")

    estimator_weights_: np.ndarray
    estimator_errors_: np.ndarray

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """Fit members in sequence, each with more weight on the rows that the last one got wrong.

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
            Each row's group, or a column's name. A row's text scores are learned from other groups.
        time : array-like, str or None, default=None
            Each row's time, or a column's name. A row's text scores are learned from earlier rows.
        gap : number, duration, str or None, default=None
            The time left out before those earlier rows end, such as "7d". For dates, a bare number is days.

        Returns
        -------
        Self
            The fitted estimator.
        """
        settings = AdaBoostParams(
            checked(self, "n_estimators"),
            checked(self, "learning_rate"),
            "linear" if is_classifier(self) else checked(self, "loss"),
        )
        member = self._template()
        seed, given, time = seed_from(self.random_state), (X, y, sample_weight), with_gap(time, gap)
        if is_plain_tree(self, member):
            model, rounds = self._fit_trees(member, settings, seed, *given, groups=groups, time=time)
        else:
            model, rounds = fit_boosted(member, external_rows(self, *given), settings, seed)
        state = {
            "estimator_weights_": np.array(rounds.weights),
            "estimator_errors_": np.array(rounds.errors),
        }
        self._keep_fit(model, state)
        return self

    @property
    def estimator_(self) -> Any:
        """The estimator that the members are copies of."""
        self.model_  # noqa: B018 (raises before a fit)
        return self._template()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of a member's gain, on average."""
        return mean_importances(self.model_)

    @property
    def estimators_(self) -> Sequence[Any]:
        if isinstance(scorer := self.model_.scorer, BoostedMembers):
            return scorer.members
        classes = self.model_.target.classes
        plain = None if classes is None else lambda tree: one_hot_tree(tree, len(classes))
        return MemberTrees(self.estimator_, self.model_, plain, holds_votes=classes is not None)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Predict after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        iterator of ndarray
            The result of `predict` after each round.
        """
        return map(self.model_.labels_from, self._stages(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Score the predictions after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        iterator of float
            The accuracy or R2 after each round.
        """
        for predicted in self.staged_predict(X):
            yield float(self._metric(y, predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        return with_member_tags(super().__sklearn_tags__(), self.estimator)

    def _dataset_options(self) -> DatasetOptions:
        # The tree's class weights act within each round, and not on the rows' own weights.
        return replace(member_options(self, super()._dataset_options()), class_weight=None)

    def _argument_to_save(self, name: str) -> Any:
        return saved_member(self) if name == "estimator" else super()._argument_to_save(name)

    def _template(self) -> Any:
        return member_template(self, max_depth=1 if is_classifier(self) else 3)

    def _fit_trees(
        self, tree: DecisionTree, settings: AdaBoostParams, seed: int, *given: Any, **splitting: Any
    ) -> tuple[FittedModel, Rounds[Any]]:
        dataset = self._dataset(*given, **splitting)
        classes, labels, emphasis = dataset.targets[0].classes, dataset.y[:, 0], None
        if classes is not None and tree.class_weight is not None:
            emphasis = class_weights(tree.class_weight, classes, np.bincount(labels))[labels]
        growth = tree._settings(dataset, checked(tree, "ccp_alpha"))
        ensemble, rounds = fit_adaboost(dataset, settings, growth, seed, thread_count(self.n_jobs), emphasis)
        model = FittedModel(
            dataset.schema, dataset.targets, TreeScorer(ensemble), TrainingFacts(criterion=growth.criterion)
        )
        split = given_split(dataset, given[0], **splitting)
        keep_source_summary(model, MemorySource(dataset, *split), thread_count(self.n_jobs))
        return model, rounds

    def _stages(self, X: Any) -> Iterator[np.ndarray]:
        if isinstance(scorer := self.model_.scorer, BoostedMembers):
            return scorer.stages(scorer.matched(self.schema_, X))
        return self.model_.staged_scores(X, 1)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        booster = super()._from_saved(saved)
        booster.estimator = restored_member(booster)
        ensemble = booster.model_.ensemble
        for numbers in (booster.estimator_weights_, booster.estimator_errors_):
            require(is_vector(numbers, "f8", ensemble.n_trees), "its rounds do not match its trees")
        require((ensemble.trees.width == len(ensemble.base)).all(), "its leaves lack some outputs")
        return booster


class AdaBoostClassifier(Classifier, _AdaBoost):
    """AdaBoost for classification (SAMME): a weighted vote of weak learners.

    The base estimator may be a scikit-learn classifier. Only an ensemble of Sapwood's trees can be saved,
    exported or explained by SHAP.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The weak learner. None is a Sapwood tree of depth 1.
    n_estimators : int, default=50
        The maximum number of rounds. Boosting stops at a member that is perfect, or no better than chance.
    learning_rate : float, default=1.0
        The factor applied to each member's weight.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw, the members' too.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.
    pos_label : class label or None, default=None
        Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None takes 1,
        True or "yes", and of other labels the rarer.

    Attributes
    ----------
    estimator_ : estimator
        The unfitted estimator that the members are clones of.
    estimators_ : sequence of estimators
        The fitted members.
    estimator_weights_ : ndarray
        Each member's weight.
    estimator_errors_ : ndarray
        Each member's weighted error.
    feature_importances_ : ndarray
        Each column's share of a member's gain, averaged by the members' weights.
    classes_ : ndarray
        The sorted class labels.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int
        The number of classes.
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
    >>> from sapwood import AdaBoostClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = AdaBoostClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    _metric = staticmethod(accuracy_score)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the members' weighted vote.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the vote for the second; with more, one vote for each class.
        """
        return self._decisions(self.model_.scores(X, self.n_jobs))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Compute the decision function after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        iterator of ndarray
            The result of `decision_function` after each round.
        """
        return map(self._decisions, self._stages(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Predict class probabilities after each boosting round.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        iterator of ndarray
            The result of `predict_proba` after each round.
        """
        return map(self.model_.probabilities_from, self._stages(X))

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if self.n_classes_ == 2 else scores * max(self.n_classes_ - 1, 1)

    def _shares(self, n_rounds: int) -> np.ndarray:
        return shares_of(
            self.estimator_weights_[:n_rounds], self.estimator_errors_[:n_rounds], self.n_classes_
        )

    def _stages(self, X: Any) -> Iterator[np.ndarray]:
        """Each stage's scores, rescaled to equal those of a model that stopped at that round."""
        final = self._shares(len(self.estimator_weights_))
        stages = enumerate(super()._stages(X), 1)
        return (scores * (self._shares(n_rounds)[0] / final[0]) for n_rounds, scores in stages)


class AdaBoostRegressor(Regressor, _AdaBoost):
    """AdaBoost for regression (AdaBoost.R2): a weighted median of weak learners.

    The base estimator may be a scikit-learn regressor. Only an ensemble of Sapwood's trees can be saved,
    exported or explained by SHAP.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The weak learner. None is a Sapwood tree of depth 3.
    n_estimators : int, default=50
        The maximum number of rounds. Boosting stops at a member that is perfect, or no better than chance.
    learning_rate : float, default=1.0
        The factor applied to each member's weight.
    loss : "linear", "square" or "exponential", default="linear"
        The loss that turns a row's error into its new weight.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw, the members' too.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.

    Attributes
    ----------
    estimator_ : estimator
        The unfitted estimator that the members are clones of.
    estimators_ : sequence of estimators
        The fitted members.
    estimator_weights_ : ndarray
        Each member's weight.
    estimator_errors_ : ndarray
        Each member's weighted error.
    feature_importances_ : ndarray
        Each column's share of a member's gain, averaged by the members' weights.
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
    >>> from sapwood import AdaBoostRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = AdaBoostRegressor(n_estimators=20, random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    _metric = staticmethod(scaled_r2)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
    ) -> None:
        self._keep_arguments(locals())
