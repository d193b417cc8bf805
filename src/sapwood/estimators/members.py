"""The members of an ensemble: Sapwood's trees, which are kept as one tree model, or any other estimator."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags

from sapwood.data.dataset import Dataset, DatasetOptions
from sapwood.estimators.base import TreeEstimator
from sapwood.estimators.external import member_table, pick_columns
from sapwood.estimators.tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.records import UnknownFieldError
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.errors import DataError, ModelFileError, SettingError, unwarned
from sapwood.table.columns import spelled
from sapwood.table.frames import as_table
from sapwood.table.schema import Schema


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
        self._template, self._model, self._plain = clone(template), model, plain
        if holds_votes:
            self._template._holds_votes = True

    def __len__(self) -> int:
        return self._model.ensemble.n_trees

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        tree = self._model.ensemble.select(chosen, chosen + 1)
        tree = replace(tree, trees=tree.trees._replace(weight=np.ones(1)), link="identity", combine="sum")
        member = copy.copy(self._template)
        targets = tuple(replace(own, threshold=None, calibration=()) for own in self._model.targets)
        facts = TrainingFacts(criterion=self._model.facts.criterion or member.criterion)
        member.model_ = FittedModel(
            self._model.schema, targets, self._plain(tree) if self._plain else tree, facts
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
    """An ensemble that has an `estimator` argument.

    With an external base estimator it has no `model_`. `_external` then holds the members, and `_empty_model`
    has no trees, but holds the schema and turns scores into predictions.
    """

    estimator: Any
    text_features: Any
    _external: list[Any]
    _empty_model: FittedModel
    _library: str

    @property
    def estimator_(self) -> Any:
        """The estimator that the members are copies of."""
        self._any_model  # noqa: B018 (raises before a fit)
        return self._template()

    @property
    def schema_(self) -> Schema:
        return self._any_model.schema

    @property
    def n_outputs_(self) -> int:
        return len(self._any_model.targets)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of a member's gain, on average."""
        return self._external_importances() if self._is_external else mean_importances(self._model)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Class labels or numbers.
        """
        return self._any_model.labels_from(self._scores(X))

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the target of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        object
            A class label or a number.
        """
        return self._any_model.labels_from(self._score_one(row)).tolist()[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if _is_estimator(self.estimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _default_member(self) -> DecisionTree:
        raise NotImplementedError

    def _external_scores(self, table: Any) -> np.ndarray:
        raise NotImplementedError

    def _external_importances(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def _is_external(self) -> bool:
        return "_external" in vars(self)

    @property
    def _any_model(self) -> FittedModel:
        return self._empty_model if self._is_external else self._model

    @property
    def _model(self) -> FittedModel:
        if self._is_external:
            raise SettingError(f"This needs a tree model, but {self._why_external()}.")
        return super()._model

    def _why_external(self) -> str:
        return (
            f"the members of this {type(self).__name__} are {type(self.estimator).__name__} estimators, "
            "not Sapwood's greedy decision trees with a fixed ccp_alpha"
        )

    def _template(self) -> Any:
        member = self._default_member() if self.estimator is None else self.estimator
        kind, is_kind = ("classifier", is_classifier) if is_classifier(self) else ("regressor", is_regressor)
        if not (_is_estimator(member) and is_kind(member)):
            raise SettingError(f"estimator must be None or a scikit-learn {kind}, not {member!r}.")
        own, theirs = vars(self).get("pos_label"), getattr(member, "pos_label", ...)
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
            pos_label=getattr(self._template(), "pos_label", vars(self).get("pos_label")),
        )

    def _is_plain_tree(self, member: Any) -> bool:
        is_tree = type(member) is tree_class(self)
        return is_tree and not isinstance(member.ccp_alpha, str) and member.splitter != "optimal"

    def _dataset_under(
        self, tree: DecisionTree, names: Sequence[str], *given: Any, **splitting: Any
    ) -> Dataset:
        """The training rows, encoded according to the named arguments of the base tree."""
        reader = copy.copy(self)
        reader.__dict__.update({name: getattr(tree, name, None) for name in names})
        if self.text_features is None:
            reader.text_features = tree.text_features
        return reader._dataset(*given, **splitting)

    def _external_rows(self, X: Any, y: Any, *given: Any) -> tuple[Dataset, Any, np.ndarray, Schema]:
        """The checked rows, the table and target that members get, and a schema that needs every column."""
        if self.text_features is not None:
            raise SettingError(
                "text_features needs members that are Sapwood decision trees with a fixed ccp_alpha."
            )
        table = member_table(X)
        with unwarned():  # members read the table their way
            dataset = self._dataset(table, y, *given)
        classes, outcome = dataset.targets[0].classes, dataset.y[:, 0]
        columns = tuple(replace(column, set_aside=None) for column in dataset.schema.columns)
        return (
            dataset,
            table if dataset.kept is None else _safe_indexing(table, dataset.kept),
            outcome if classes is None else classes[outcome],
            replace(dataset.schema, columns=columns),
        )

    def _matched(self, X: Any) -> Any:
        """The table with the columns of the fit, in their order."""
        table = member_table(X, self._library)
        seen = as_table(table)
        return pick_columns(table, list(self.schema_.positions_of(seen).values()))

    def _scores(self, X: Any) -> np.ndarray:
        return (
            self._external_scores(self._matched(X))
            if self._is_external
            else self._model.scores(X, self.n_jobs)
        )

    def _score_one(self, row: Mapping[str, Any]) -> np.ndarray:
        if not self._is_external:
            return self._model.score_one(row)
        if not isinstance(row, Mapping):
            raise DataError(f"One row must be a dict of column names and values, not a {type(row).__name__}.")
        table = self._matched([row])
        return self._external_scores(table if self.schema_.named else table.to_numpy())

    def _to_saved(self) -> Saved:
        if self._is_external:
            raise ModelFileError(
                f"A model file holds only Sapwood's own trees, never code, and {self._why_external()}. "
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


class MetaClassifierMixin:
    """A classifier's methods, whatever its members are."""

    _any_model: Any
    _scores: Any
    _score_one: Any

    @property
    def classes_(self) -> Any:
        """The sorted labels."""
        return self._any_model.target.classes

    def predict_proba(self, X: Any) -> Any:
        """Predict class probabilities.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`.
        """
        return self._any_model.probabilities_from(self._scores(X))

    def predict_proba_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the class probabilities of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        ndarray of shape (n_classes,)
            The probabilities, in the order of `classes_`.
        """
        return self._any_model.probabilities_from(self._score_one(row))[0]


def replace_fit(estimator: Any, fitted: Mapping[str, Any]) -> None:
    """Replace every fitted attribute in one step, so that a failed fit changes nothing."""
    for name in (*estimator._saved_state, "model_", "_external", "_empty_model", "_library"):
        vars(estimator).pop(name, None)
    vars(estimator).update(fitted)
