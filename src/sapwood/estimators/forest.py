"""Random forests and extra trees."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse

from sapwood.estimators.arguments import flag, real
from sapwood.estimators.averaging import BAG_ATTRIBUTES, BAG_PARAMETERS, Averaging, Grow
from sapwood.estimators.base import TreeClassifier, TreeRegressor
from sapwood.estimators.members import MemberTrees, mean_importances, replace_fit, tree_class
from sapwood.estimators.tree import GROWTH_PARAMETERS, DecisionTree, path_matrix, tree_settings
from sapwood.learn.bags import BagSettings
from sapwood.learn.dataset import Dataset, Reading, make_dataset
from sapwood.learn.forest import Forest, ForestSettings
from sapwood.learn.out_of_bag import out_of_bag_importances
from sapwood.model.quantiles import LeafTargets, check_leaf_targets, forest_quantiles
from sapwood.model.store import Saved
from sapwood.runtime.errors import SettingError
from sapwood.runtime.seeds import RandomState
from sapwood.runtime.threads import thread_count
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table

_FOREST_DOC = f"""

    Parameters
    ----------
    n_estimators : int
        The number of trees.
{GROWTH_PARAMETERS}\
    ccp_alpha : float
        The cost of a leaf, by which each tree is pruned.
{BAG_PARAMETERS}\
    oob_importance : bool
        Whether to compute `oob_importances_`.
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None
        For the classifier: what multiplies the weight of each class's rows.
    keep_targets : bool
        For the regressor: whether leaves keep their training targets, which `predict_quantiles` needs.

    Attributes
    ----------
{BAG_ATTRIBUTES}\
    oob_importances_ : array
        For each column, how much shuffling it raises a tree's error on the rows that the tree left out.
    feature_importances_ : array
        Each column's share of a tree's gain, on average.
    """


class _Forest(Averaging):
    _saved_state = (*Averaging._saved_state, "oob_importances_", "_leaf_targets")
    _takes_several_targets = True
    _random_cuts: ClassVar[bool] = False

    ccp_alpha: float
    oob_importance: bool
    _leaf_targets: tuple[np.ndarray, np.ndarray]

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree that grows as the forest's do."""
        self.schema_  # noqa: B018 (raises before a fit)
        tree = tree_class(self)(splitter="random" if self._random_cuts else "best")
        shared = tree.get_params().keys() & self.get_params().keys() - {"class_weight", "random_state"}
        return tree.set_params(**{name: getattr(self, name) for name in shared})  # type: ignore[no-any-return]

    @property
    def estimators_(self) -> Sequence[DecisionTree]:
        return MemberTrees(self.estimator_, self._model)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of a tree's gain, on average."""
        return mean_importances(self._model)

    def apply(self, X: Any) -> np.ndarray:
        """Rows x trees: the number of the leaf that each row reaches."""
        return self._model.engine.leaves(encode(self.schema_, X), thread_count(self.n_jobs))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse matrix of rows x nodes, 1 where a row passes a node, and where each tree's nodes begin."""
        ensemble = self._model.ensemble
        paths = [
            path_matrix(ensemble.select(at, at + 1), leaves) for at, leaves in enumerate(self.apply(X).T)
        ]
        return scipy.sparse.hstack(paths, "csr"), np.append(ensemble.trees.root, len(ensemble.nodes.left))

    def _fit_with(self, grow: Grow, X: Any, y: Any, sample_weight: Any) -> Self:
        table, earlier = as_table(X), []
        if self._continues:
            earlier = [Forest(self.model_.ensemble, self._kept_targets)]
        fixed = (self.model_.schema, self.model_.targets) if earlier else ()
        dataset = self._dataset(table, y, sample_weight, *fixed)
        settings, ranks_columns = self._settings(dataset), flag("oob_importance", self.oob_importance)
        if earlier and settings.keep_targets and self._kept_targets is None:
            raise SettingError("With warm_start, keep_targets must be True from the first fit on.")
        bagging = BagSettings(flag("bootstrap", self.bootstrap), self._row_draws(dataset.n_rows))
        judging = "oob_score" if self._scores_unseen_rows else "oob_importance" if ranks_columns else None
        old_bags, new_bags = self._draw_bags(dataset, bagging, judging)
        forest, bags = self._grow_trees(dataset, settings, new_bags, earlier, grow), old_bags + new_bags

        fitted = self._tree_state(dataset, table.n_rows, bags, forest)
        if ranks_columns:
            n_threads = thread_count(self.n_jobs)
            fitted["oob_importances_"] = out_of_bag_importances(forest.ensemble, dataset, bags, n_threads)
        if forest.leaf_targets is not None:
            fitted["_leaf_targets"] = tuple(forest.leaf_targets)
        replace_fit(self, fitted)
        self._calibrate_out_of_bag(dataset)
        return self

    @property
    def _kept_targets(self) -> LeafTargets | None:
        return LeafTargets(*self._leaf_targets) if hasattr(self, "_leaf_targets") else None

    @property
    def _balances_each_bag(self) -> bool:
        setting = getattr(self, "class_weight", None)
        return isinstance(setting, str) and setting == "balanced_subsample"

    def _dataset(
        self, X: Any, y: Any, sample_weight: Any, schema: Any = None, targets: Any = None
    ) -> Dataset:
        if y is None or not self._balances_each_bag:
            return super()._dataset(X, y, sample_weight, schema, targets)
        reading = Reading(True, None, self.categorical_features, self.monotonic_cst, schema, targets)
        return make_dataset(X, y, sample_weight, reading)

    def _settings(self, dataset: Dataset) -> ForestSettings:
        keeps = flag("keep_targets", getattr(self, "keep_targets", False))
        if keeps and len(dataset.targets) > 1:
            raise SettingError(f"keep_targets needs one target, but y has {len(dataset.targets)} columns.")
        tree = tree_settings(self, dataset, self.ccp_alpha, random_cuts=self._random_cuts)
        return ForestSettings(tree, self._votes, self._balances_each_bag, keeps)

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        forest = super()._from_saved(saved)
        if forest._kept_targets is not None:
            check_leaf_targets(forest._kept_targets, forest.model_.ensemble)
        return forest


class _ForestRegressor(TreeRegressor, _Forest):
    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Rows x quantiles of the training targets in each row's leaves; one quantile gives a vector.

        The forest must have been fitted with `keep_targets=True`.
        """
        model, kept = self._model, self._kept_targets
        if kept is None:
            raise SettingError("predict_quantiles needs a forest that was fitted with keep_targets=True.")
        levels = np.array([real("Each quantile", level, "[0, 1]") for level in np.ravel(quantiles).tolist()])
        if not len(levels):
            raise SettingError("quantiles is empty; give at least one number from 0 to 1.")
        found = forest_quantiles(
            model.engine, kept, encode(model.schema, X), levels, thread_count(self.n_jobs)
        )
        return found if np.ndim(quantiles) else found[:, 0]


class RandomForestClassifier(TreeClassifier, _Forest):
    __doc__ = "Exact trees for classes, each on a bootstrap, with features drawn at each node." + _FOREST_DOC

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
    ) -> None:
        self._keep_arguments(locals())


class RandomForestRegressor(_ForestRegressor):
    __doc__ = "Exact trees for numbers, each on a bootstrap, with features drawn at each node." + _FOREST_DOC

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
    ) -> None:
        self._keep_arguments(locals())


class ExtraTreesClassifier(TreeClassifier, _Forest):
    __doc__ = "Trees for classes that choose among one random threshold a feature." + _FOREST_DOC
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
    ) -> None:
        self._keep_arguments(locals())


class ExtraTreesRegressor(_ForestRegressor):
    __doc__ = "Trees for numbers that choose among one random threshold a feature." + _FOREST_DOC
    _random_cuts = True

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
    ) -> None:
        self._keep_arguments(locals())
