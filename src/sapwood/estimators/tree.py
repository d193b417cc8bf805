"""One decision tree, with exact splits, pruning, rules and a picture."""

import functools
import math
import os
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from sapwood.data.dataset import Dataset
from sapwood.data.gaps import with_gap
from sapwood.data.source import MemorySource
from sapwood.data.split import given_split, split_of
from sapwood.estimators.classifier import Classifier
from sapwood.estimators.parameters.checks import flag, one_of, whole
from sapwood.estimators.parameters.table import CLASS_CRITERIA, NUMBER_CRITERIA, checked
from sapwood.estimators.regressor import Regressor
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.export.outline import Impurity, NodeLabel, node_labels, tree_text
from sapwood.export.rules import Rule, TreeReader
from sapwood.export.svg import Svg, tree_svg, written_to
from sapwood.grow.exact.grower import CartParams
from sapwood.learn.source_summary import keep_source_summary
from sapwood.learn.trees.cart import fit_tree, fit_validated_tree, leaf_losses, pruning_path, split_gains
from sapwood.learn.trees.optimal import check_optimal_params, fit_optimal_tree
from sapwood.model.checks import is_vector, require
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import LEAF, TreeEnsemble, parents_of
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count

_MAX_LEAVES_SHOWN, _DEPTH_SHOWN = 32, 4


def tree_settings(owner: Any, dataset: Dataset, ccp_alpha: float, *, random_cuts: bool) -> CartParams:
    """The checked growth arguments of a tree or a forest."""
    criteria = CLASS_CRITERIA if is_classifier(owner) else NUMBER_CRITERIA
    given = functools.partial(checked, owner)
    return CartParams(
        criterion=criteria[given("criterion")],
        max_depth=given("max_depth"),
        min_samples_split=given("min_samples_split", dataset.n_rows),
        min_samples_leaf=given("min_samples_leaf", dataset.n_rows),
        min_weight_fraction_leaf=given("min_weight_fraction_leaf"),
        min_impurity_decrease=given("min_impurity_decrease"),
        max_leaf_nodes=given("max_leaf_nodes"),
        max_features=given("max_features", len(dataset.schema.features)),
        ccp_alpha=ccp_alpha,
        random_cuts=random_cuts,
        multiway=given("categorical_split") == "multiway",
    )


def path_matrix(tree: TreeEnsemble, leaves: np.ndarray) -> Any:
    """Rows x nodes, as a CSR matrix: 1 for each node on a row's way to its leaf in one tree."""
    parents, rows, steps = parents_of(tree.nodes), np.arange(len(leaves)), [np.zeros((2, 0), int)]
    shape = (len(leaves), len(parents))
    while len(rows):
        steps.append(np.array([rows, leaves]))
        rows, leaves = rows[leaves > 0], parents[leaves[leaves > 0]]
    cells = np.concatenate(steps, axis=1)
    return scipy.sparse.csr_matrix((np.ones(cells.shape[1], np.int64), tuple(cells)), shape)


class DecisionTree(TreeEstimator):
    """The base class of the classification and regression trees."""

    _saved_state = (
        "max_features_",
        "ccp_alpha_",
        "ccp_curve_",
        "is_optimal_",
        "_gaps",
        "_leaf_losses",
        "_holds_votes",
    )

    _gaps: np.ndarray | None = None
    _leaf_losses: np.ndarray | None = None
    _holds_votes: bool | None = None  # true for a member of an ensemble that keeps votes and not shares

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """Grow the tree, and prune it according to `ccp_alpha`.

        `groups` and `time` apply to the folds of `ccp_alpha="cv"`.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        check_input : bool, default=True
            Accepted for scikit-learn compatibility. The input is always checked.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name. Validation splits keep a group's rows together.
        time : array-like, str or None, default=None
            Each row's time, or a column's name. Validation rows are then later than training rows.
        gap : number, duration, str or None, default=None
            The time left out before the validation rows, such as "7d". For dates, a bare number is days.

        Returns
        -------
        Self
            The fitted estimator.
        """
        time = with_gap(time, gap)
        dataset = self._dataset(X, y, sample_weight, groups=groups, time=time)
        ccp_alpha = checked(self, "ccp_alpha")
        validates = ccp_alpha == "cv"
        settings = self._settings(dataset, 0.0 if validates else ccp_alpha)
        n_folds, rule = checked(self, "ccp_folds"), checked(self, "ccp_rule")
        seed, n_threads = seed_from(self.random_state), thread_count(self.n_jobs)
        fitted: dict[str, Any] = {"ccp_alpha_": settings.ccp_alpha, "max_features_": settings.max_features}
        if validates:
            split = split_of(dataset, 0 if self.random_state is None else seed, X, groups, time)
        else:
            split = given_split(dataset, X, None, time)
        if self.splitter == "optimal":
            check_optimal_params(dataset, settings, validates)
            seconds = checked(self, "time_limit", none=math.inf)
            grown, fitted["is_optimal_"] = fit_optimal_tree(dataset, settings, seconds, n_threads)
        elif validates:
            grown, alpha, curve, held_out = fit_validated_tree(
                dataset, settings, split, n_folds, rule == "1se", seed, n_threads
            )
            fitted |= {"ccp_alpha_": alpha, "ccp_curve_": curve._asdict()}
        else:
            grown = fit_tree(dataset, settings, seed, n_threads)
        if (
            not is_classifier(self)
            and (losses := leaf_losses(grown, dataset, settings.criterion)) is not None
        ):
            fitted["_leaf_losses"] = losses
        facts = TrainingFacts(criterion=settings.criterion)
        model = FittedModel(dataset.schema, dataset.targets, TreeScorer(grown.tree), facts)
        keep_source_summary(model, MemorySource(dataset, *split), n_threads)
        self._keep_fit(model, fitted | {"_gaps": grown.neighbours.ravel()})
        if validates and isinstance(self, Regressor) and len(dataset.targets) == 1:
            self._keep_errors(dataset, split, held_out)
        return self

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Compute the path of minimal cost-complexity pruning.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        Bunch
            `ccp_alphas`, the increasing alphas at which the tree shrinks, and the total `impurities` at each.
        """
        if self.splitter == "optimal":
            raise SettingError('A pruning path is for greedy trees, not for splitter="optimal".')
        dataset = self._dataset(X, y, sample_weight)
        alphas, impurities = pruning_path(
            dataset, self._settings(dataset, 0.0), seed_from(self.random_state), thread_count(self.n_jobs)
        )
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def split_gains(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
        """Compute the impurity decrease of each column's best split. The tree need not be fitted.

        Parameters
        ----------
        X : table
            The rows to split.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.

        Returns
        -------
        dict of str to float
            The gain of each column, by name.
        """
        keeps_schema = self.__sklearn_is_fitted__() and not self.schema_.text_columns  # those have seen y
        dataset = self._dataset(X, y, sample_weight, self.schema_ if keeps_schema else None)
        gains = split_gains(dataset, self._settings(dataset, 0.0), thread_count(self.n_jobs)).tolist()
        return {column.name: gain for column, gain in zip(dataset.schema.columns, gains, strict=True)}

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        check_input : bool, default=True
            Accepted for scikit-learn compatibility. The input is always checked.

        Returns
        -------
        ndarray of shape (n_rows,)
            Leaf indices.
        """
        return self.model_.leaves(X, self.n_jobs)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        check_input : bool, default=True
            Accepted for scikit-learn compatibility. The input is always checked.

        Returns
        -------
        sparse matrix of shape (n_rows, n_nodes)
            1 for each node on a row's path.
        """
        return path_matrix(self.model_.ensemble, self.apply(X))

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The longest path from the root to a leaf. A multiway split counts once.
        """
        nodes = self.model_.ensemble.nodes
        above, depths = parents_of(nodes), (~nodes.continues).astype(np.int64)
        above[0] = depths[0] = 0
        while above.any():  # each pass doubles how far up a node has counted
            depths, above = depths + depths[above], above[above]
        return int(depths.max())

    def get_n_leaves(self) -> int:
        """Count the tree's leaves.

        Returns
        -------
        int
            The number of leaves.
        """
        return int(np.count_nonzero(self.model_.ensemble.nodes.feature == LEAF))

    def rules(self) -> list[Rule]:
        """List the tree's decision rules, in the table's own column names and values.

        Returns
        -------
        list of Rule
            One printable rule for each leaf, with `conditions`, `prediction`, `outcome`, `rows` and `leaf`.
        """
        return self._reader().rules()

    def to_svg(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        max_depth: int | None = None,
        details: bool = True,
    ) -> Svg:
        """Draw the tree.

        Parameters
        ----------
        path : str, path or None, default=None
            A file to write the drawing to.
        max_depth : int or None, default=None
            The deepest level to draw. None draws all.
        details : bool, default=True
            Whether each inner node shows its class shares or mean, its impurity and its split's gain.

        Returns
        -------
        str
            The SVG text, which notebooks display.
        """
        return written_to(path, tree_svg(self._reader(), self._labels(max_depth, details)))

    def to_text(self, *, max_depth: int | None = None, details: bool = True) -> str:
        """Describe the tree as indented text, with a line for each node.

        Parameters
        ----------
        max_depth : int or None, default=None
            The deepest level to show. None shows all.
        details : bool, default=True
            Whether each inner node shows its class shares or mean, its impurity and its split's gain.

        Returns
        -------
        str
            The lines, each indented four spaces further than its parent's.
        """
        return tree_text(self._labels(max_depth, details))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if self.__sklearn_is_fitted__():
            svg = str(
                self.to_svg(max_depth=_DEPTH_SHOWN if self.get_n_leaves() > _MAX_LEAVES_SHOWN else None)
            )
            bundle |= {"image/svg+xml": svg, "text/html": f'<div style="overflow: auto">{svg}</div>'}
        return bundle

    def _reader(self) -> TreeReader:
        neighbours = None if self._gaps is None else self._gaps.reshape(-1, 2)
        return TreeReader(self.model_, neighbours, bool(self._holds_votes))

    def _labels(self, max_depth: int | None, details: bool) -> list[NodeLabel]:
        impurity = None
        if flag("details", details):
            criteria = CLASS_CRITERIA if is_classifier(self) else NUMBER_CRITERIA
            criterion = criteria[one_of("criterion", self.model_.facts.criterion or self.criterion, criteria)]
            impurity = Impurity(criterion, self._leaf_losses)
        depth = None if max_depth is None else whole("max_depth", max_depth, 0)
        return node_labels(self._reader(), depth, impurity)

    def _settings(self, dataset: Dataset, ccp_alpha: float) -> CartParams:
        random_cuts = checked(self, "splitter") == "random"
        return tree_settings(self, dataset, ccp_alpha, random_cuts=random_cuts)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        tree = super()._from_saved(saved)
        ensemble = tree.model_.ensemble
        tree.model_.facts.criterion = tree.model_.facts.criterion or tree.criterion
        require(ensemble.n_trees == 1 and ensemble.link == "identity", "it does not hold one plain tree")
        require(ensemble.trees.width[0] == len(ensemble.base), "its leaves lack some outputs")
        require(
            not ensemble.nodes.continues[(ensemble.nodes.feature == LEAF)].any(), "a leaf continues a split"
        )
        require(not ensemble.nodes.continues[0], "its root continues a split")
        if tree._gaps is not None:
            require(
                is_vector(tree._gaps, "f8", 2 * len(ensemble.nodes.left)),
                "its split values do not match its nodes",
            )
        if tree._leaf_losses is not None:
            require(
                is_vector(tree._leaf_losses, "f8", len(ensemble.nodes.left)),
                "its losses do not match its nodes",
            )
        return tree


class DecisionTreeClassifier(Classifier, DecisionTree):
    """A decision tree for classification, with exact splits and cost-complexity pruning (CART).

    Takes numeric, categorical, text and date columns with missing values, without preprocessing. Supports
    multi-output targets.

    Parameters
    ----------
    criterion : "gini", "entropy" or "log_loss", default="gini"
        The impurity that splits minimise.
    splitter : "best", "random" or "optimal", default="best"
        "best" and "random" grow greedily, trying every threshold of a feature or one random threshold.
        "optimal" searches for the tree of `max_depth` with the least training loss (the error rate, or the
        mean squared error) plus `ccp_alpha` for each leaf.
    max_depth : int or None, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=None
        The number or fraction of features sampled at each node. None uses all.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity for a split, averaged over all rows.
    class_weight : dict, list of dict, "balanced" or None, default=None
        Weights of the classes, which multiply `sample_weight`.
    ccp_alpha : float or "cv", default=0.0
        The cost of a leaf in cost-complexity pruning. "cv" chooses it by cross-validation.
    ccp_folds : int, default=5
        The number of folds for `ccp_alpha="cv"`.
    ccp_rule : "min" or "1se", default="min"
        Which tree "cv" picks: that of the lowest loss, or the smallest within one standard error of it.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the positive class's probability must rise with it, -1 if it must fall, else 0.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    categorical_split : "subset" or "multiway", default="subset"
        Whether a categorical split makes two sets of categories, or one branch for each category.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    time_limit : float or None, default=60.0
        The seconds that `splitter="optimal"` may search before it keeps the best tree so far. None sets no
        limit. Other splitters ignore it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.
    pos_label : class label or None, default=None
        Of two classes, the one that thresholds, constraints, metrics and explanations refer to. None takes 1,
        True or "yes", and of other labels the rarer.

    Attributes
    ----------
    is_optimal_ : bool
        With `splitter="optimal"`: whether the search proved that no tree is better.
    ccp_alpha_ : float
        The pruning alpha that was used.
    ccp_curve_ : dict of ndarray
        With `ccp_alpha="cv"`: the `ccp_alphas`, `n_leaves`, `loss` and `standard_error` of each subtree.
    max_features_ : int
        The number of features sampled at each node.
    classes_ : ndarray or list of ndarray
        The sorted class labels; a list of them for multi-output targets.
    pos_label_ : class label or None
        The positive class; None unless there are two classes.
    n_classes_ : int or ndarray
        The number of classes of each target.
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
    >>> from sapwood import DecisionTreeClassifier
    >>> X = {"months": list(range(0, 120, 2)), "plan": ["basic", "pro"] * 30}
    >>> y = ["leaves"] * 30 + ["leaves", "stays"] * 15
    >>> model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)
    >>> model.predict_one({"months": 101, "plan": "pro"})
    'stays'
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float | str = 0.0,
        ccp_folds: int = 5,
        ccp_rule: str = "min",
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        n_jobs: int | None = None,
        time_limit: float | None = 60.0,
        text_features: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._keep_arguments(locals())


class DecisionTreeRegressor(Regressor, DecisionTree):
    """A decision tree for regression, with exact splits and cost-complexity pruning (CART).

    Takes numeric, categorical, text and date columns with missing values, without preprocessing. Supports
    multi-output targets.

    Parameters
    ----------
    criterion : "squared_error", "friedman_mse", "absolute_error" or "poisson", default="squared_error"
        The impurity that splits minimise.
    splitter : "best", "random" or "optimal", default="best"
        "best" and "random" grow greedily, trying every threshold of a feature or one random threshold.
        "optimal" searches for the tree of `max_depth` with the least training loss (the error rate, or the
        mean squared error) plus `ccp_alpha` for each leaf.
    max_depth : int or None, default=None
        The maximum depth of a tree. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split; a float is a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in a leaf; a float is a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total sample weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default=None
        The number or fraction of features sampled at each node. None uses all.
    random_state : int, NumPy generator or None, default=None
        Seeds every random draw.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves. With a limit, a tree grows leaf-wise (best split first).
    min_impurity_decrease : float, default=0.0
        The minimum decrease in impurity for a split, averaged over all rows.
    ccp_alpha : float or "cv", default=0.0
        The cost of a leaf in cost-complexity pruning. "cv" chooses it by cross-validation.
    ccp_folds : int, default=5
        The number of folds for `ccp_alpha="cv"`.
    ccp_rule : "min" or "1se", default="min"
        Which tree "cv" picks: that of the lowest loss, or the smallest within one standard error of it.
    monotonic_cst : dict, list of int or None, default=None
        By column: 1 if the prediction must rise with it, -1 if it must fall, else 0.
    categorical_features : list of str or int, boolean mask or None, default=None
        Numeric columns to treat as categorical. Text and category columns are detected.
    categorical_split : "subset" or "multiway", default="subset"
        Whether a categorical split makes two sets of categories, or one branch for each category.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.
    time_limit : float or None, default=60.0
        The seconds that `splitter="optimal"` may search before it keeps the best tree so far. None sets no
        limit. Other splitters ignore it.
    text_features : list of str or int, boolean mask, "auto" or None, default=None
        Columns of free text whose words are learned from. "auto" takes every column that looks like prose.

    Attributes
    ----------
    is_optimal_ : bool
        With `splitter="optimal"`: whether the search proved that no tree is better.
    ccp_alpha_ : float
        The pruning alpha that was used.
    ccp_curve_ : dict of ndarray
        With `ccp_alpha="cv"`: the `ccp_alphas`, `n_leaves`, `loss` and `standard_error` of each subtree.
    max_features_ : int
        The number of features sampled at each node.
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
    >>> from sapwood import DecisionTreeRegressor
    >>> X = {"area": list(range(40, 160, 2)), "city": ["Leeds", "York"] * 30}
    >>> y = [2 * area + 100 * (city == "York") for area, city in zip(X["area"], X["city"])]
    >>> model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y)
    >>> round(model.predict_one({"area": 51, "city": "York"}), -2)
    200.0
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | str = 0.0,
        ccp_folds: int = 5,
        ccp_rule: str = "min",
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        categorical_split: str = "subset",
        n_jobs: int | None = None,
        time_limit: float | None = 60.0,
        text_features: Any = None,
    ) -> None:
        self._keep_arguments(locals())
