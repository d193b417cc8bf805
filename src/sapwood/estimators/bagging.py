"""Bagging over Sapwood's trees, which are encoded once, or over any scikit-learn estimator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from sapwood.data.dataset import Dataset, DatasetOptions
from sapwood.data.split import Split, given_split
from sapwood.estimators.classifier import Classifier
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.averaging import Averaging, Drawn, Grow
from sapwood.estimators.shared.members import (
    MemberTrees,
    external_rows,
    is_plain_tree,
    member_options,
    member_template,
    restored_member,
    saved_member,
    with_member_tags,
)
from sapwood.estimators.tree import DecisionTree
from sapwood.learn.constraints import check_kept
from sapwood.learn.trees.bags import BagParams
from sapwood.learn.trees.external import BaggedMembers, fit_bagged
from sapwood.learn.trees.forest import Forest, ForestParams
from sapwood.model.file.store import Saved
from sapwood.runtime.errors import DataError, SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.runtime.threads import thread_count
from sapwood.table.frames import as_table


class _Bagging(Averaging):
    def _fit_members(self, grow: Grow, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> None:
        member = member_template(self)
        is_tree = is_plain_tree(self, member)
        if self._warm_starts and is_tree != self.model_.is_trees:
            raise SettingError("A warm start cannot mix Sapwood's trees with other members.")
        if is_tree:
            self._fit_trees(grow, member, X, y, sample_weight, groups, time)
        else:
            self._fit_external(member, X, y, sample_weight, groups, time)

    @property
    def estimator_(self) -> Any:
        """The estimator that the members are copies of."""
        self.model_  # noqa: B018 (raises before a fit)
        return member_template(self)

    @property
    def estimators_(self) -> Sequence[Any]:
        if isinstance(scorer := self.model_.scorer, BaggedMembers):
            return scorer.members
        return MemberTrees(self.estimator_, self.model_, holds_votes=self._votes)

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """For each member, the positions of the columns that it drew."""
        self.schema_  # noqa: B018 (raises before a fit)
        return [bag.drawn_columns() for bag in self._fitted_bags]

    def __sklearn_tags__(self) -> Any:
        return with_member_tags(super().__sklearn_tags__(), self.estimator)

    def _dataset_options(self) -> DatasetOptions:
        return member_options(self, super()._dataset_options())

    def _argument_to_save(self, name: str) -> Any:
        return saved_member(self) if name == "estimator" else super()._argument_to_save(name)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        bagging = super()._from_saved(saved)
        bagging.estimator = restored_member(bagging)
        return bagging

    def _bags_for(self, dataset: Dataset, split: Split) -> Drawn:
        n_drawn = checked(self, "max_features", len(dataset.schema.columns))
        settings = BagParams(
            checked(self, "bootstrap"),
            self._row_draws(dataset.n_rows),
            checked(self, "bootstrap_features"),
            n_drawn,
        )
        return self._draw_bags(dataset, split, settings, "oob_score" if self._wants_oob_score else None)

    def _fit_trees(
        self, grow: Grow, tree: DecisionTree, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any
    ) -> None:
        table, earlier = as_table(X), [Forest(self.model_.ensemble)] if self._warm_starts else []
        fixed = (self.model_.schema, self.model_.targets) if earlier else ()
        dataset = self._dataset(table, y, sample_weight, *fixed, groups=groups, time=time, seed=0)
        if earlier:
            check_kept(self.model_, dataset.monotonic)
        split = given_split(dataset, table, groups, time)
        drawn = self._bags_for(dataset, split)
        bags, growth = drawn.bags, tree._settings(dataset, checked(tree, "ccp_alpha"))
        if tree.max_features is not None:  # a tree's share is of the features that its bag holds
            n_held = math.ceil(
                len(dataset.schema.features) * bags[-1].columns.n_draws / bags[-1].columns.n_items
            )
            growth = replace(growth, max_features=checked(tree, "max_features", n_held))
        settings = ForestParams(growth, self._votes)
        forest = self._grow_trees(dataset, settings, drawn.new, earlier, grow)
        self._keep_trees(dataset, split, table.n_rows, drawn, settings, forest, {})

    def _fit_external(
        self, template: Any, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any
    ) -> None:
        members, targets = [], None
        if self._warm_starts and isinstance(earlier := self.model_.scorer, BaggedMembers):
            members, targets, X = earlier.members, self.model_.targets, earlier.matched(self.schema_, X)
        rows = external_rows(self, X, y, sample_weight, None, targets)
        split = given_split(rows.dataset, X, groups, time)
        if self._wants_oob_score and split.ordering == "time":
            raise SettingError("With time, oob_score needs members that are Sapwood's decision trees.")
        drawn = self._bags_for(rows.dataset, split)
        n_jobs, bags = None if self.n_jobs is None else thread_count(self.n_jobs), drawn.bags
        members = members + fit_bagged(template, rows, drawn.new, n_jobs, self.verbose)
        scorer = BaggedMembers.of(members, rows, bags, votes=self._votes)
        model, oob = (
            rows.model(scorer),
            scorer.out_of_bag(bags, rows.table) if self._wants_oob_score else None,
        )
        self._keep_fit(model, self._bag_state(rows.dataset, as_table(X).n_rows, drawn, model, oob))


class BaggingClassifier(Classifier, _Bagging):
    """Bagging for classification: an ensemble whose members are fitted on random samples of rows and columns.

    The base estimator may be any scikit-learn classifier. Only an ensemble of Sapwood's trees can be saved,
    exported or explained by SHAP.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The base estimator. None is a fully grown Sapwood tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=None
        The number or fraction of rows sampled for each member. None samples as many as there are.
    max_features : int or float, default=1.0
        The number or fraction of columns sampled for each member.
    bootstrap : bool, default=True
        Whether rows are sampled with replacement.
    bootstrap_features : bool, default=False
        Whether columns are sampled with replacement.
    oob_score : bool or callable, default=False
        Whether to compute `oob_score_`: the accuracy of out-of-bag predictions, or `oob_score(y, predicted)`.
    voting : "soft" or "hard", default="soft"
        Whether to average the members' probabilities, or count their votes.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw, the members' too.
    n_jobs : int or None, default=None
        For Sapwood's trees, the number of threads, and None uses every available core. For other estimators,
        the number of joblib workers, and None is one. The model does not depend on it.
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
    estimators_samples_ : list of ndarray
        The row positions sampled for each member, with repeats.
    oob_score_ : float
        With `oob_score`: the out-of-bag score. Rows that were never out of bag are skipped.
    oob_decision_function_ : ndarray
        With `oob_score`: each training row's out-of-bag class probabilities, or NaN.
    estimators_features_ : list of ndarray
        The column positions sampled for each member.
    feature_importances_ : ndarray
        Each column's share of a member's gain, averaged over the members.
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
    >>> from sapwood import BaggingClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = BaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        voting: str = "soft",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> np.ndarray:
        """Average the members' decision functions, if the base estimator has one.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The mean decision function.
        """
        if not isinstance(scorer := self.model_.scorer, BaggedMembers):
            raise SettingError("The fitted members have no decision function; fit again with this estimator.")
        table = scorer.matched(self.schema_, X)
        if any(len(member.classes_) < self.n_classes_ for member in scorer.members):
            raise DataError(
                "A member never saw one of the classes, so use predict_proba, which allows for that."
            )
        return scorer.mean(lambda member, own: member.decision_function(own), table)


class BaggingRegressor(Regressor, _Bagging):
    """Bagging for regression: an ensemble whose members are fitted on random samples of rows and columns.

    The base estimator may be any scikit-learn regressor. Only an ensemble of Sapwood's trees can be saved,
    exported or explained by SHAP.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The base estimator. None is a fully grown Sapwood tree.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=None
        The number or fraction of rows sampled for each member. None samples as many as there are.
    max_features : int or float, default=1.0
        The number or fraction of columns sampled for each member.
    bootstrap : bool, default=True
        Whether rows are sampled with replacement.
    bootstrap_features : bool, default=False
        Whether columns are sampled with replacement.
    oob_score : bool or callable, default=False
        Whether to compute `oob_score_`: the R2 of out-of-bag predictions, or `oob_score(y, predicted)`.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
    verbose : int, default=0
        Whether to print progress to standard error.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw, the members' too.
    n_jobs : int or None, default=None
        For Sapwood's trees, the number of threads, and None uses every available core. For other estimators,
        the number of joblib workers, and None is one. The model does not depend on it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.

    Attributes
    ----------
    estimator_ : estimator
        The unfitted estimator that the members are clones of.
    estimators_ : sequence of estimators
        The fitted members.
    estimators_samples_ : list of ndarray
        The row positions sampled for each member, with repeats.
    oob_score_ : float
        With `oob_score`: the out-of-bag score. Rows that were never out of bag are skipped.
    oob_prediction_ : ndarray
        With `oob_score`: each training row's out-of-bag prediction, or NaN.
    estimators_features_ : list of ndarray
        The column positions sampled for each member.
    feature_importances_ : ndarray
        Each column's share of a member's gain, averaged over the members.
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
    >>> from sapwood import BaggingRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = BaggingRegressor(random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = False,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
    ) -> None:
        self._keep_arguments(locals())
