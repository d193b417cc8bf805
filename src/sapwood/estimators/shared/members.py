"""The members of an ensemble: Sapwood's trees, which are kept as one tree model, or any other estimator."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from sapwood.data.dataset import Dataset, DatasetOptions
from sapwood.estimators.tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.learn.trees.external import ExternalRows, ExternalScorer
from sapwood.learn.trees.external_tables import member_table
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.records import UnknownFieldError
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.errors import ModelFileError, SettingError, unwarned
from sapwood.table.columns import spelled


class MemberTrees(Sequence[DecisionTree]):
    """A model's trees as fitted estimators, each made when it is asked for."""

    def __init__(
        self,
        template: DecisionTree,
        model: FittedModel,
        plain: Callable[[TreeEnsemble], TreeEnsemble] | None = None,
        *,
        holds_votes: bool = False,
    ) -> None:
        self._template, self._source, self._plain = clone(template), model, plain
        if holds_votes:
            self._template._holds_votes = True

    def __len__(self) -> int:
        return self._source.ensemble.n_trees

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        tree = self._source.ensemble.select(chosen, chosen + 1)
        tree = replace(tree, trees=tree.trees._replace(weight=np.ones(1)), link="identity", combine="sum")
        member = copy.copy(self._template)
        targets = tuple(replace(own, threshold=None, calibration=()) for own in self._source.targets)
        facts = TrainingFacts(criterion=self._source.facts.criterion or member.criterion)
        member.model_ = FittedModel(
            self._source.schema, targets, TreeScorer(self._plain(tree) if self._plain else tree), facts
        )
        return member


def mean_importances(model: FittedModel) -> np.ndarray:
    """Each column's share of a tree's gain, averaged over the trees by their weight."""
    ensemble = model.ensemble
    totals = np.bincount(ensemble.tree_of_node, ensemble.nodes.gain, ensemble.n_trees)
    shares = ensemble.nodes.gain / np.where(totals > 0, totals, 1)[ensemble.tree_of_node]
    gains = replace(ensemble, nodes=ensemble.nodes._replace(gain=shares)).gains(len(model.schema.features))
    return np.asarray(model.schema.by_column(gains) / (gains.sum() or 1))


def tree_class(owner: Any) -> type[DecisionTreeClassifier] | type[DecisionTreeRegressor]:
    return DecisionTreeClassifier if is_classifier(owner) else DecisionTreeRegressor


def _is_estimator(member: Any) -> bool:
    return hasattr(member, "__sklearn_tags__") and not isinstance(member, type)


class MetaEnsemble(TreeEstimator):
    """An ensemble that has an `estimator` argument."""

    @property
    def estimator_(self) -> Any:
        """The estimator that the members are copies of."""
        self.model_  # noqa: B018 (raises before a fit)
        return self._template()

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of a member's gain, on average."""
        if isinstance(scorer := self.model_.scorer, ExternalScorer):
            return scorer.importances(self.n_features_in_)
        return mean_importances(self.model_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if _is_estimator(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _default_member(self) -> DecisionTree:
        raise NotImplementedError

    def _template(self) -> Any:
        member = self._default_member() if self.estimator is None else self.estimator
        kind, is_kind = ("classifier", is_classifier) if is_classifier(self) else ("regressor", is_regressor)
        if not (_is_estimator(member) and is_kind(member)):
            raise SettingError(f"estimator must be None or a scikit-learn {kind}, not {member!r}.")
        own, theirs = getattr(self, "pos_label", None), getattr(member, "pos_label", ...)
        if own is not None and theirs is None:
            return clone(member).set_params(pos_label=own)
        if own is not None and theirs is not ... and spelled(own) != spelled(theirs):
            raise SettingError(
                f"pos_label is {own!r}, but that of its estimator is {theirs!r}; give only one."
            )
        return member

    def _dataset_options(self) -> DatasetOptions:
        return replace(
            super()._dataset_options(),
            pos_label=getattr(self._template(), "pos_label", getattr(self, "pos_label", None)),
        )

    def _is_plain_tree(self, member: Any) -> bool:
        is_tree = type(member) is tree_class(self)
        return is_tree and not isinstance(member.ccp_alpha, str) and member.splitter != "optimal"

    def _dataset_under(
        self, tree: DecisionTree, names: Sequence[str], *given: Any, **splitting: Any
    ) -> Dataset:
        """The training rows, encoded according to the named arguments of the base tree."""
        reader = copy.copy(self)
        for name in names:
            setattr(reader, name, getattr(tree, name, None))
        if self.text_features is None:
            reader.text_features = tree.text_features
        return reader._dataset(*given, **splitting)

    def _external_rows(self, X: Any, y: Any, *given: Any) -> ExternalRows:
        if self.text_features is not None:
            raise SettingError(
                "text_features needs members that are Sapwood decision trees with a fixed ccp_alpha."
            )
        table = member_table(X)
        with unwarned():  # members read the table their way
            dataset = self._dataset(table, y, *given)
        return ExternalRows.of(dataset, table)

    def _to_saved(self) -> Saved:
        if isinstance(scorer := self.model_.scorer, ExternalScorer):
            raise ModelFileError(
                f"A model file holds only Sapwood's own trees, never code, and {scorer.description}. "
                "Use pickle or joblib for it."
            )
        saved = super()._to_saved()
        if self.estimator is not None:
            if not self._is_plain_tree(self.estimator):
                raise ModelFileError(f"A model file cannot hold estimator={self.estimator!r}.")
            member = copy.copy(self.estimator)
            member.model_ = self.model_
            saved.arguments["estimator"] = member._to_saved().arguments
        return saved

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        ensemble = super()._from_saved(saved)
        if ensemble.estimator is not None:
            member = tree_class(ensemble)()
            if unknown := ensemble.estimator.keys() - member.get_params():
                raise UnknownFieldError(f"{type(member).__name__}.{unknown.pop()}")
            ensemble.estimator = member.set_params(**ensemble.estimator)
        return ensemble
