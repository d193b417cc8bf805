"""Random forests and extra trees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from sapwood.data.dataset import Dataset, DatasetOptions
from sapwood.data.split import given_split
from sapwood.estimators.classifier import Classifier
from sapwood.estimators.parameters.checks import real
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.shared.averaging import Averaging, Grow
from sapwood.estimators.shared.members import MemberTrees, tree_class
from sapwood.estimators.tree import DecisionTree, path_matrix, tree_settings
from sapwood.learn.constraints import check_kept
from sapwood.learn.trees.bags import BagParams
from sapwood.learn.trees.forest import Forest, ForestParams
from sapwood.learn.trees.out_of_bag import out_of_bag_importances
from sapwood.model.checks import check_leaf_targets
from sapwood.model.file.store import Saved
from sapwood.model.predictors.quantiles import LeafTargets, forest_quantiles
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.runtime.threads import thread_count
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table


class _ForestEstimator(Averaging):
    _saved_state = (*Averaging._saved_state, "oob_importances_", "_leaf_targets")
    _random_cuts: ClassVar[bool] = False

    _leaf_targets: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree that grows as the forest's do."""
        self.schema_  # noqa: B018 (raises before a fit)
        tree = tree_class(self)(splitter="random" if self._random_cuts else "best")
        shared = tree.get_params().keys() & self.get_params().keys() - {"class_weight", "random_state"}
        return tree.set_params(**{name: getattr(self, name) for name in shared})

    @property
    def estimators_(self) -> Sequence[DecisionTree]:
        return MemberTrees(self.estimator_, self.model_, holds_votes=self._votes)

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Leaf indices.
        """
        return self.model_.leaves(X, self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Find the nodes that each row passes through in each tree.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes)
            1 for each node on a row's paths.
        offsets : ndarray of shape (n_trees + 1,)
            The column of `indicator` at which each tree's nodes begin.
        """
        ensemble = self.model_.ensemble
        paths = [
            path_matrix(ensemble.select(at, at + 1), leaves) for at, leaves in enumerate(self.apply(X).T)
        ]
        return scipy.sparse.hstack(paths, "csr"), np.append(ensemble.trees.root, len(ensemble.nodes.left))

    def _fit_members(self, grow: Grow, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> None:
        table, earlier = as_table(X), []
        if self._warm_starts:
            earlier = [Forest(self.model_.ensemble, self._kept_targets)]
        fixed = (self.model_.schema, self.model_.targets) if earlier else ()
        dataset = self._dataset(table, y, sample_weight, *fixed, groups=groups, time=time, seed=0)
        split = given_split(dataset, table, groups, time)  # the bags are random, so their blocks need not be
        settings, wants_importances = self._settings(dataset), checked(self, "oob_importance")
        # Leaves hold the very groups and times of training, and their quantiles follow no constraint.
        if split.ordering != "rows" or dataset.monotonic.any():
            settings = replace(settings, keep_targets=False)
        if wants_importances and split.ordering == "time":
            raise SettingError(
                "oob_importance cannot go with time; use permutation_importance on later rows."
            )
        if earlier:
            check_kept(self.model_, dataset.monotonic)
        if earlier and settings.keep_targets and self._kept_targets is None:
            raise SettingError("With warm_start, keep_targets must be True from the first fit on.")
        bagging = BagParams(checked(self, "bootstrap"), self._row_draws(dataset.n_rows))
        needs_oob = "oob_score" if self._wants_oob_score else "oob_importance" if wants_importances else None
        drawn = self._draw_bags(dataset, split, bagging, needs_oob)
        forest = self._grow_trees(dataset, settings, drawn.new, earlier, grow)

        fitted: dict[str, Any] = {}
        if wants_importances:
            n_threads = thread_count(self.n_jobs)
            fitted["oob_importances_"] = out_of_bag_importances(
                forest.ensemble, dataset, drawn.bags, n_threads
            )
        if forest.leaf_targets is not None:
            fitted["_leaf_targets"] = tuple(forest.leaf_targets)
        self._keep_trees(dataset, split, table.n_rows, drawn, settings, forest, fitted)

    @property
    def _kept_targets(self) -> LeafTargets | None:
        return None if self._leaf_targets is None else LeafTargets(*self._leaf_targets)

    @property
    def _balances_each_bag(self) -> bool:
        setting = getattr(self, "class_weight", None)
        return isinstance(setting, str) and setting == "balanced_subsample"

    def _dataset_options(self) -> DatasetOptions:
        options = super()._dataset_options()
        return replace(options, class_weight=None) if self._balances_each_bag else options

    def _settings(self, dataset: Dataset) -> ForestParams:
        keeps = isinstance(self, Regressor) and checked(self, "keep_targets")
        if keeps and len(dataset.targets) > 1:
            raise SettingError(f"keep_targets needs one target, but y has {len(dataset.targets)} columns.")
        tree = tree_settings(self, dataset, checked(self, "ccp_alpha"), random_cuts=self._random_cuts)
        return ForestParams(tree, self._votes, self._balances_each_bag, keeps)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        forest = super()._from_saved(saved)
        if forest._kept_targets is not None:
            check_leaf_targets(*forest._kept_targets, forest.model_.ensemble)
        return forest


class RandomForestClassifier(Classifier, _ForestEstimator):
    """A random forest for classification (Breiman, 2001).

    Each tree is grown on a bootstrap sample, with features sampled at each node. Takes numeric, categorical,
    text and date columns with missing values, without preprocessing. Supports multi-output targets.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The impurity that splits minimise.
    max_depth : int or None, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        The number or fraction of features sampled at each node. None uses all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity for a split, averaged over all rows.
    ccp_alpha : float, default=0.0
        The cost of a leaf in the cost-complexity pruning of each tree.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    categorical_split : "subset" or "multiway", default="subset"
        Whether a categorical split makes two sets of categories, or one branch for each category.
    bootstrap : bool, default=True
        Whether rows are sampled with replacement.
    max_samples : int, float or None, default=None
        The number or fraction of rows sampled for each member. None samples as many as there are.
    oob_score : bool or callable, default=False
        Whether to compute `oob_score_`: the accuracy of out-of-bag predictions, or `oob_score(y, predicted)`.
    oob_importance : bool, default=False
        Whether to compute `oob_importances_`.
    class_weight : dict, list of dict, "balanced", "balanced_subsample" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
    voting : "soft" or "hard", default="soft"
        Whether to average the members' probabilities, or count their votes.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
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
    oob_importances_ : ndarray
        With `oob_importance`: each column's permutation importance on the trees' out-of-bag rows.
    feature_importances_ : ndarray
        Each column's share of a tree's gain, averaged over the trees.
    classes_ : ndarray or list of ndarray
        The sorted class labels; a list of them for multi-output targets.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int or ndarray
        The number of classes of each target.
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
    >>> from sapwood import RandomForestClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        class_weight: Any = None,
        voting: str = "soft",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class RandomForestRegressor(Regressor, _ForestEstimator):
    """A random forest for regression (Breiman, 2001).

    Each tree is grown on a bootstrap sample, with features sampled at each node. Takes numeric, categorical,
    text and date columns with missing values, without preprocessing. Supports multi-output targets.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : "squared_error", "friedman_mse", "absolute_error" or "poisson", default="squared_error"
        The impurity that splits minimise.
    max_depth : int or None, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=1 / 3
        The number or fraction of features sampled at each node. None uses all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity for a split, averaged over all rows.
    ccp_alpha : float, default=0.0
        The cost of a leaf in the cost-complexity pruning of each tree.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    categorical_split : "subset" or "multiway", default="subset"
        Whether a categorical split makes two sets of categories, or one branch for each category.
    bootstrap : bool, default=True
        Whether rows are sampled with replacement.
    max_samples : int, float or None, default=None
        The number or fraction of rows sampled for each member. None samples as many as there are.
    oob_score : bool or callable, default=False
        Whether to compute `oob_score_`: the R2 of out-of-bag predictions, or `oob_score(y, predicted)`.
    oob_importance : bool, default=False
        Whether to compute `oob_importances_`.
    keep_targets : bool, default=False
        Whether leaves keep their training targets, which `predict_quantiles` needs.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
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
    oob_importances_ : ndarray
        With `oob_importance`: each column's permutation importance on the trees' out-of-bag rows.
    feature_importances_ : ndarray
        Each column's share of a tree's gain, averaged over the trees.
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
    >>> from sapwood import RandomForestRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = RandomForestRegressor(n_estimators=20, random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1 / 3,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        keep_targets: bool = False,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
    ) -> None:
        self._keep_arguments(locals())

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:  # type: ignore[override]
        """Predict quantiles of the target, as a quantile regression forest (Meinshausen, 2006).

        The forest must have been fitted with `keep_targets=True`. Under `monotonic_cst`, `groups` or `time`,
        the quantiles come from held-out errors, as `predict_interval` does.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            The quantile levels, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            Quantiles of the training targets in each row's leaves. A single float gives a vector.
        """
        model, kept = self.model_, self._kept_targets
        if kept is None and not (self.keep_targets and model.intervals):
            raise SettingError("predict_quantiles needs a forest that was fitted with keep_targets=True.")
        levels = np.array([real("Each quantile", level, "[0, 1]") for level in np.ravel(quantiles).tolist()])
        if not len(levels):
            raise SettingError("quantiles is empty; give at least one number from 0 to 1.")
        if kept is None:
            found = model.predict_quantiles(X, levels.clip(1e-9, 1 - 1e-9), self.n_jobs)
        else:
            rows = encode(model.schema, X)
            found = forest_quantiles(model.engine, kept, rows, levels, thread_count(self.n_jobs))
        return found if np.ndim(quantiles) else found[:, 0]


class ExtraTreesClassifier(Classifier, _ForestEstimator):
    """Extremely randomised trees for classification (Geurts and others, 2006).

    Each node chooses among one random threshold for each sampled feature. Takes numeric, categorical, text
    and date columns with missing values, without preprocessing. Supports multi-output targets.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The impurity that splits minimise.
    max_depth : int or None, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        The number or fraction of features sampled at each node. None uses all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity for a split, averaged over all rows.
    ccp_alpha : float, default=0.0
        The cost of a leaf in the cost-complexity pruning of each tree.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    categorical_split : "subset" or "multiway", default="subset"
        Whether a categorical split makes two sets of categories, or one branch for each category.
    bootstrap : bool, default=False
        Whether rows are sampled with replacement.
    max_samples : int, float or None, default=None
        The number or fraction of rows sampled for each member. None samples as many as there are.
    oob_score : bool or callable, default=False
        Whether to compute `oob_score_`: the accuracy of out-of-bag predictions, or `oob_score(y, predicted)`.
    oob_importance : bool, default=False
        Whether to compute `oob_importances_`.
    class_weight : dict, list of dict, "balanced", "balanced_subsample" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
    voting : "soft" or "hard", default="soft"
        Whether to average the members' probabilities, or count their votes.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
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
    oob_importances_ : ndarray
        With `oob_importance`: each column's permutation importance on the trees' out-of-bag rows.
    feature_importances_ : ndarray
        Each column's share of a tree's gain, averaged over the trees.
    classes_ : ndarray or list of ndarray
        The sorted class labels; a list of them for multi-output targets.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int or ndarray
        The number of classes of each target.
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
    >>> from sapwood import ExtraTreesClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = ExtraTreesClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    _random_cuts = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        class_weight: Any = None,
        voting: str = "soft",
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class ExtraTreesRegressor(Regressor, _ForestEstimator):
    """Extremely randomised trees for regression (Geurts and others, 2006).

    Each node chooses among one random threshold for each sampled feature. Takes numeric, categorical, text
    and date columns with missing values, without preprocessing. Supports multi-output targets.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : "squared_error", "friedman_mse", "absolute_error" or "poisson", default="squared_error"
        The impurity that splits minimise.
    max_depth : int or None, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=1 / 3
        The number or fraction of features sampled at each node. None uses all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity for a split, averaged over all rows.
    ccp_alpha : float, default=0.0
        The cost of a leaf in the cost-complexity pruning of each tree.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    categorical_split : "subset" or "multiway", default="subset"
        Whether a categorical split makes two sets of categories, or one branch for each category.
    bootstrap : bool, default=False
        Whether rows are sampled with replacement.
    max_samples : int, float or None, default=None
        The number or fraction of rows sampled for each member. None samples as many as there are.
    oob_score : bool or callable, default=False
        Whether to compute `oob_score_`: the R2 of out-of-bag predictions, or `oob_score(y, predicted)`.
    oob_importance : bool, default=False
        Whether to compute `oob_importances_`.
    keep_targets : bool, default=False
        Whether leaves keep their training targets, which `predict_quantiles` needs.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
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
    oob_importances_ : ndarray
        With `oob_importance`: each column's permutation importance on the trees' out-of-bag rows.
    feature_importances_ : ndarray
        Each column's share of a tree's gain, averaged over the trees.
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
    >>> from sapwood import ExtraTreesRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = ExtraTreesRegressor(n_estimators=20, random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    _random_cuts = True
    predict_quantiles = RandomForestRegressor.predict_quantiles  # type: ignore[assignment]

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1 / 3,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        keep_targets: bool = False,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        text_features: Any = None,
    ) -> None:
        self._keep_arguments(locals())
