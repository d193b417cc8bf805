"""One decision tree, with exact splits, pruning, rules and a picture."""

import os
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from sapwood.estimators.arguments import feature_count, one_of, real, row_count, whole
from sapwood.estimators.base import TreeClassifier, TreeEstimator, TreeRegressor
from sapwood.export.rules import Rule, TreeReader
from sapwood.export.svg import Svg, tree_svg
from sapwood.grow.exact.grower import Criterion, TreeSettings
from sapwood.learn.cart import fit_tree, fit_validated_tree, pruning_path, split_gains
from sapwood.learn.dataset import Dataset
from sapwood.learn.folds import draw_lots
from sapwood.model.checks import is_vector, require
from sapwood.model.ensemble import LEAF, TreeEnsemble, parents_of
from sapwood.model.predictor import Model
from sapwood.model.store import Saved
from sapwood.runtime.atomic import replacing
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count
from sapwood.table.encoding import encode

_CLASS_CRITERIA: dict[str, Criterion] = {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"}
_NUMBER_CRITERIA: dict[str, Criterion] = {
    "squared_error": "squared_error",
    "friedman_mse": "squared_error",
    "absolute_error": "absolute_error",
    "poisson": "poisson",
}
_MOST_LEAVES_SHOWN, _DEPTH_SHOWN = 32, 4

GROWTH_PARAMETERS = """\
    criterion : str
        "gini", "entropy" or "log_loss" for classes.
        "squared_error", "absolute_error" or "poisson" for numbers.
    max_depth : int or None
        The most splits on the way to a leaf.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float
        The least share of all the weight in a leaf.
    min_impurity_decrease : float
        The least that a split must lower the impurity, averaged over all rows.
    max_leaf_nodes : int or None
        The most leaves. With a limit, the best split anywhere in the tree is made first.
    max_features : int, float, "sqrt", "log2" or None
        How many features are drawn at each node; None is all.
    monotonic_cst : dict, array or None
        1 where the prediction may only rise with a column, -1 where it may only fall.
    categorical_features : list or None
        Names or positions of numeric columns that are categories. Text columns always are.
    categorical_split : {"subset", "multiway"}
        Divide a column's categories into two sets, or give each its own branch.
    random_state : int, NumPy generator or None
        Fixes every random draw.
    n_jobs : int or None
        The most threads to use; None is all usable cores. The model does not depend on it.
"""


def tree_settings(owner: Any, dataset: Dataset, ccp_alpha: Any, *, random_cuts: bool) -> TreeSettings:
    """The checked growth arguments of a tree or a forest."""
    criteria = _CLASS_CRITERIA if is_classifier(owner) else _NUMBER_CRITERIA
    depth, leaves = owner.max_depth, owner.max_leaf_nodes
    return TreeSettings(
        criterion=criteria[one_of("criterion", owner.criterion, criteria)],
        max_depth=None if depth is None else whole("max_depth", depth, 1),
        min_samples_split=row_count("min_samples_split", owner.min_samples_split, dataset.n_rows, 2),
        min_samples_leaf=row_count("min_samples_leaf", owner.min_samples_leaf, dataset.n_rows),
        min_weight_fraction_leaf=real("min_weight_fraction_leaf", owner.min_weight_fraction_leaf, "[0, 0.5]"),
        min_impurity_decrease=real("min_impurity_decrease", owner.min_impurity_decrease, "[0, inf)"),
        max_leaf_nodes=None if leaves is None else whole("max_leaf_nodes", leaves, 2),
        max_features=feature_count("max_features", owner.max_features, len(dataset.schema.features)),
        ccp_alpha=real("ccp_alpha", ccp_alpha, "[0, inf)"),
        random_cuts=random_cuts,
        multiway=one_of("categorical_split", owner.categorical_split, ("subset", "multiway")) == "multiway",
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
    """What the classifier and the regressor share."""

    _saved_state = ("max_features_", "ccp_alpha_", "ccp_curve_", "_gaps")
    _takes_several_targets = True

    splitter: str
    ccp_alpha: float | str
    ccp_folds: int
    ccp_rule: str
    random_state: RandomState

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
        time: Any = None,
    ) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` says so. Input is checked whatever `check_input` is.

        With `ccp_alpha="cv"`, folds keep `groups` whole, or follow `time`. Each has a value for each row, or
        names a column.
        """
        dataset = self._dataset(X, y, sample_weight)
        validates = isinstance(self.ccp_alpha, str) and one_of("ccp_alpha", self.ccp_alpha, ["cv"])
        settings = self._settings(dataset, 0.0 if validates else self.ccp_alpha)
        n_folds, rule = (
            whole("ccp_folds", self.ccp_folds, 2, 100),
            one_of("ccp_rule", self.ccp_rule, ("min", "1se")),
        )
        seed, n_threads = seed_from(self.random_state), thread_count(self.n_jobs)
        if validates:
            lots = draw_lots(dataset, 0 if self.random_state is None else seed, X, groups, time)
            grown, alpha, curve, held_out = fit_validated_tree(
                dataset, settings, lots, n_folds, rule == "1se", seed, n_threads
            )
            self.ccp_curve_ = curve._asdict()
        else:
            grown, alpha = fit_tree(dataset, settings, seed, n_threads), settings.ccp_alpha
            self.__dict__.pop("ccp_curve_", None)
        self.ccp_alpha_, self.max_features_, self._gaps = alpha, settings.max_features, grown.gaps.ravel()
        self.model_ = Model(dataset.schema, dataset.targets, grown.tree)
        if validates and isinstance(self, TreeRegressor) and len(dataset.targets) == 1:
            self._keep_errors(dataset.features, held_out[:, 0], dataset.y[:, 0])
        return self

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The rising `ccp_alphas` at which a tree on these rows shrinks, and the `impurities` after each."""
        dataset = self._dataset(X, y, sample_weight)
        alphas, impurities = pruning_path(
            dataset, self._settings(dataset, 0.0), seed_from(self.random_state), thread_count(self.n_jobs)
        )
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def split_gains(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
        """For each column, how much its best split of these rows lowers the impurity. It needs no fit."""
        dataset = self._dataset(X, y, sample_weight, self.schema_ if self.__sklearn_is_fitted__() else None)
        gains = split_gains(dataset, self._settings(dataset, 0.0), thread_count(self.n_jobs)).tolist()
        return {column.name: gain for column, gain in zip(dataset.schema.columns, gains, strict=True)}

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of the leaf that each row reaches."""
        return self._model.engine.leaves(encode(self.schema_, X), thread_count(self.n_jobs))[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix of rows x nodes, with 1 for each node that a row passes."""
        return path_matrix(self._model.ensemble, self.apply(X))

    def get_depth(self) -> int:
        """The most splits on the way to a leaf; a multiway split counts as one."""
        nodes = self._model.ensemble.nodes
        above, depths = parents_of(nodes), (~nodes.continues).astype(np.int64)
        above[0] = depths[0] = 0
        while above.any():  # each pass doubles how far up a node has counted
            depths, above = depths + depths[above], above[above]
        return int(depths.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return int(np.count_nonzero(self._model.ensemble.nodes.feature == LEAF))

    def rules(self) -> list[Rule]:
        """One printable rule for each leaf, in the table's own names and values."""
        return self._reader().rules()

    def to_svg(self, path: str | os.PathLike[str] | None = None, *, max_depth: int | None = None) -> Svg:
        """The tree as SVG text, down to `max_depth`; it is also written to `path` where one is given."""
        svg = tree_svg(self._reader(), None if max_depth is None else whole("max_depth", max_depth, 0))
        if path is not None:
            with replacing(path) as scratch:
                scratch.write_text(svg, encoding="utf-8")
        return svg

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if self.__sklearn_is_fitted__():
            svg = str(
                self.to_svg(max_depth=_DEPTH_SHOWN if self.get_n_leaves() > _MOST_LEAVES_SHOWN else None)
            )
            bundle |= {"image/svg+xml": svg, "text/html": f'<div style="overflow: auto">{svg}</div>'}
        return bundle

    def _reader(self) -> TreeReader:
        return TreeReader(self._model, self._gaps.reshape(-1, 2) if hasattr(self, "_gaps") else None)

    def _settings(self, dataset: Dataset, ccp_alpha: Any) -> TreeSettings:
        random_cuts = one_of("splitter", self.splitter, ("best", "random")) == "random"
        return tree_settings(self, dataset, ccp_alpha, random_cuts=random_cuts)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        tree = super()._from_saved(saved)
        ensemble = tree.model_.ensemble
        require(ensemble.n_trees == 1 and ensemble.link == "identity", "it does not hold one plain tree")
        require(ensemble.trees.width[0] == len(ensemble.base), "its leaves lack some outputs")
        require(
            not ensemble.nodes.continues[(ensemble.nodes.feature == LEAF)].any(), "a leaf continues a split"
        )
        require(not ensemble.nodes.continues[0], "its root continues a split")
        if hasattr(tree, "_gaps"):
            require(
                is_vector(tree._gaps, "f8", 2 * len(ensemble.nodes.left)), "its gaps do not match its nodes"
            )
        return tree


_TREE_DOC = f"""

    Parameters
    ----------
{GROWTH_PARAMETERS}\
    splitter : {{"best", "random"}}
        Try every threshold of a feature, or one that is drawn at random.
    ccp_alpha : float or "cv"
        The cost of a leaf in pruning; "cv" chooses it by cross-validation.
    ccp_folds : int
        The number of folds for "cv".
    ccp_rule : {{"min", "1se"}}
        For "cv": the tree of least held-out loss, or the smallest within one standard error of that.
    class_weight : dict, list of dicts, "balanced" or None
        For the classifier: what multiplies the weight of each class's rows.

    Attributes
    ----------
    ccp_alpha_ : float
        The alpha that was used.
    ccp_curve_ : dict of arrays
        After "cv": `ccp_alphas`, `n_leaves`, `loss` and `standard_error` for each subtree.
    feature_importances_ : array
        Each column's share of the total gain.
    """


class DecisionTreeClassifier(TreeClassifier, DecisionTree):
    __doc__ = (
        "A classification tree with exact splits, on numbers, text, dates and missing values." + _TREE_DOC
    )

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
    ) -> None:
        self._keep_arguments(locals())


class DecisionTreeRegressor(TreeRegressor, DecisionTree):
    __doc__ = "A regression tree with exact splits, on numbers, text, dates and missing values." + _TREE_DOC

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
    ) -> None:
        self._keep_arguments(locals())
