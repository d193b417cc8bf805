"""The members of an ensemble: Sapwood's trees, which are kept as one tree model, or any other estimator."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from sapwood.data.dataset import DatasetOptions
from sapwood.estimators.tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.learn.trees.external import ExternalRows, ExternalScorer
from sapwood.learn.trees.external_tables import member_table
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.records import UnknownFieldError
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
    """Each column's share of a member's gain, averaged over the members by their weight."""
    if isinstance(model.scorer, ExternalScorer):
        return model.scorer.importances(len(model.schema.columns))
    ensemble = model.ensemble
    totals = np.bincount(ensemble.tree_of_node, ensemble.nodes.gain, ensemble.n_trees)
    shares = ensemble.nodes.gain / np.where(totals > 0, totals, 1)[ensemble.tree_of_node]
    gains = replace(ensemble, nodes=ensemble.nodes._replace(gain=shares)).gains(len(model.schema.features))
    return np.asarray(model.schema.by_column(gains) / (gains.sum() or 1))


def tree_class(owner: Any) -> type[DecisionTreeClassifier] | type[DecisionTreeRegressor]:
    return DecisionTreeClassifier if is_classifier(owner) else DecisionTreeRegressor


def _is_estimator(member: Any) -> bool:
    return hasattr(member, "__sklearn_tags__") and not isinstance(member, type)


def member_template(ensemble: Any, **default_arguments: Any) -> Any:
    """What the members are copies of: the `estimator` argument, or else a tree with these arguments."""
    member = tree_class(ensemble)(**default_arguments) if ensemble.estimator is None else ensemble.estimator
    kind, is_kind = ("classifier", is_classifier) if is_classifier(ensemble) else ("regressor", is_regressor)
    if not (_is_estimator(member) and is_kind(member)):
        raise SettingError(f"estimator must be None or a scikit-learn {kind}, not {member!r}.")
    own, theirs = getattr(ensemble, "pos_label", None), getattr(member, "pos_label", ...)
    if own is not None and theirs is None:
        return clone(member).set_params(pos_label=own)
    if own is not None and theirs is not ... and spelled(own) != spelled(theirs):
        raise SettingError(f"pos_label is {own!r}, but that of its estimator is {theirs!r}; give only one.")
    return member


def is_plain_tree(ensemble: Any, member: Any) -> bool:
    """Whether the ensemble can grow such members itself, from rows that are encoded once."""
    is_tree = type(member) is tree_class(ensemble)
    return is_tree and not isinstance(member.ccp_alpha, str) and member.splitter != "optimal"


def member_options(ensemble: Any, options: DatasetOptions) -> DatasetOptions:
    """The ensemble's own options, with what its `estimator` says of the rows."""
    member: DecisionTree = member_template(ensemble)
    options = replace(options, pos_label=getattr(member, "pos_label", options.pos_label))
    if not is_plain_tree(ensemble, member):
        return options
    text_features = member.text_features if options.text_features is None else options.text_features
    return replace(member._dataset_options(), text_features=text_features)


def external_rows(ensemble: Any, X: Any, y: Any, *given: Any) -> ExternalRows:
    if ensemble.text_features is not None:
        raise SettingError(
            "text_features needs members that are Sapwood decision trees with a fixed ccp_alpha."
        )
    table = member_table(X)
    with unwarned():  # members read the table their way
        dataset = ensemble._dataset(table, y, *given)
    return ExternalRows.of(dataset, table)


def with_member_tags(tags: Any, member: Any) -> Any:
    if _is_estimator(member):
        tags.input_tags = get_tags(member).input_tags
    return tags


def saved_member(ensemble: Any) -> dict[str, Any] | None:
    """The `estimator` argument as a file holds it."""
    if isinstance(scorer := ensemble.model_.scorer, ExternalScorer):
        raise ModelFileError(
            f"A model file holds only Sapwood's own trees, never code, and {scorer.description}. "
            "Use pickle or joblib for it."
        )
    if ensemble.estimator is None:
        return None
    if not is_plain_tree(ensemble, ensemble.estimator):
        raise ModelFileError(f"A model file cannot hold estimator={ensemble.estimator!r}.")
    return dict(ensemble.estimator._saved_arguments())


def restored_member(ensemble: Any) -> DecisionTree | None:
    """The tree that `saved_member` described."""
    if ensemble.estimator is None:
        return None
    member = tree_class(ensemble)()
    if unknown := ensemble.estimator.keys() - member.get_params():
        raise UnknownFieldError(f"{type(member).__name__}.{unknown.pop()}")
    return member.set_params(**ensemble.estimator)
