"""AdaBoost: SAMME for classes and R2 for numbers, over exact trees or any other weak learner."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.grow.exact.grower import CartParams, ExactGrower, one_hot
from sapwood.grow.exact.pruning import pruned
from sapwood.learn.trees.cart import check_summable, class_counts, rank_dataset, row_weights
from sapwood.learn.trees.forest import leaf_labels, no_trees
from sapwood.model.predictors.engine import Engine
from sapwood.model.trees.ensemble import LEAF, Nodes, TreeEnsemble, concatenate
from sapwood.runtime import progress
from sapwood.runtime.compiler.jit import kernel
from sapwood.runtime.errors import warn
from sapwood.runtime.seeds import mix, uniforms
from sapwood.runtime.threads import stop_if_cancelled

Member = TypeVar("Member")
Loss = Literal["linear", "square", "exponential"]

FitMember = Callable[[np.ndarray, int], tuple[Member, np.ndarray]]
"""From each row's weight and a seed: a member, and its class position or number for every row."""

_MIN_WEIGHT_SHARE = float(np.finfo(float).eps)  # of the weight, so that no row's weight falls to zero
_PERFECT_ODDS = 1e6


@dataclass(frozen=True)
class AdaBoostParams:
    n_estimators: int = 50
    learning_rate: float = 1.0
    loss: Loss = "linear"


@dataclass
class Rounds(Generic[Member]):
    """The members that were kept, and each one's weight and weighted error."""

    members: list[Member]
    weights: list[float]
    errors: list[float]

    def add(self, member: Member, weight: float, error: float) -> None:
        """A perfect member outvotes all before it."""
        self.members.append(member)
        self.weights.append(weight if error > 0 else 1.0 + sum(self.weights))
        self.errors.append(error)


def boost(fit: FitMember[Member], dataset: Dataset, params: AdaBoostParams, seed: int) -> Rounds[Member]:
    """SAMME or R2, as the target requires."""
    y, weight = dataset.y[:, 0], row_weights(dataset)
    if n_classes := sum(class_counts(dataset)):
        return _boost_classes(fit, y, n_classes, weight, params, seed)
    check_summable(y)
    return _boost_numbers(fit, y, weight, params, seed)


def _boost_classes(
    fit: FitMember[Member],
    labels: np.ndarray,
    n_classes: int,
    weight: np.ndarray,
    params: AdaBoostParams,
    seed: int,
) -> Rounds[Member]:
    """SAMME. It stops at a member that is perfect, or no better than guessing."""
    rounds: Rounds[Member] = Rounds([], [], [])
    weight = weight / weight.max()
    weight = np.maximum(weight / weight.sum(), _MIN_WEIGHT_SHARE)
    for index in range(params.n_estimators):
        stop_if_cancelled()
        member, predicted = fit(weight, mix(seed, index))
        wrong = predicted != labels
        missed, total = float((weight * wrong).sum()), float(weight.sum())
        error = missed / total
        if error == 0:
            rounds.add(member, 1.0, error)
            break
        if error >= (1 - 1 / n_classes) * (1 - 1e-12):
            break
        member_weight = params.learning_rate * math.log((1 - error) / error * (n_classes - 1))
        rounds.add(member, member_weight, error)
        shrink = math.exp(-member_weight)  # shrinking the right rows cannot overflow
        weight = _reweighted(weight, wrong, np.array([shrink, 1]) / (missed + (total - missed) * shrink))
        progress.report("Boosting", index + 1, params.n_estimators)
    if not rounds.members:
        warn(
            "AdaBoost's first member was no better than guessing, so the model predicts the classes' shares. "
            "Give it a stronger estimator, such as a deeper tree.",
            kind="weak_first_member",
        )
    return rounds


@kernel(allocates=True)
def _reweighted(weight: np.ndarray, wrong: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """A new array, since a member from another library may keep the old one."""
    result, if_right, if_wrong = np.empty_like(weight), factors[0], factors[1]
    for row in range(len(weight)):
        result[row] = max(weight[row] * (if_wrong if wrong[row] else if_right), _MIN_WEIGHT_SHARE)
    return result


def _boost_numbers(
    fit: FitMember[Member], y: np.ndarray, weight: np.ndarray, params: AdaBoostParams, seed: int
) -> Rounds[Member]:
    """AdaBoost.R2. `fit` gets how often each row was drawn, and applies the user's weights itself.

    Drawing by those weights too would let one heavy row crowd out all others.
    """
    rounds: Rounds[Member] = Rounds([], [], [])
    emphasis, weight = np.ones(len(y)), weight / weight.max()
    for index in range(params.n_estimators):
        stop_if_cancelled()
        emphasis = np.maximum(emphasis / emphasis.sum(), _MIN_WEIGHT_SHARE)
        reached, draws = np.cumsum(emphasis), np.sort(uniforms(mix(seed, -2 - index), 0, len(y)))
        counts = np.diff(np.searchsorted(draws, reached / reached[-1]), prepend=0)
        member, predicted = fit(counts.astype(np.float64), mix(seed, index))
        losses = np.abs(predicted - y)
        losses /= losses.max() or 1
        losses = {"linear": np.positive, "square": np.square}.get(params.loss, _exponential_loss)(losses)
        error = float(np.average(losses, weights=emphasis * weight))
        if not 0 < error < 0.5:
            if error == 0 or not rounds.members:
                rounds.add(member, 1.0, error)
            break
        member_weight = params.learning_rate * math.log((1 - error) / error)
        rounds.add(member, member_weight, error)
        emphasis *= np.exp(member_weight * (losses - losses.max()))
        progress.report("Boosting", index + 1, params.n_estimators)
    return rounds


def _exponential_loss(losses: np.ndarray) -> np.ndarray:
    return np.asarray(-np.expm1(-losses))


def votes_of(n_classes: int) -> np.ndarray:
    """Classes x scores: what a vote for each class adds, scaled as scikit-learn scales its probabilities."""
    if n_classes == 2:
        return np.array([[-2.0], [2.0]])
    others = max(n_classes - 1, 1)
    return np.where(np.eye(n_classes), 1, -1 / others) / others


def shares_of(weights: np.ndarray, errors: np.ndarray, n_classes: int) -> np.ndarray:
    """Each member's share of the total weight, which scales its votes; larger after a perfect member."""
    confidence = math.log(_PERFECT_ODDS) * max(n_classes - 1, 1) if len(errors) and errors[-1] == 0 else 1
    return np.asarray(weights / weights.sum() * confidence)


def combine_rounds(rounds: Rounds[Member], dataset: Dataset) -> tuple[TreeEnsemble, np.ndarray]:
    """An ensemble of no trees that has the right base, link and way to combine, and the members' weights."""
    empty, n_classes, weight = no_trees(1), sum(class_counts(dataset)), row_weights(dataset)
    if not n_classes:
        return replace(empty, combine="median"), np.array(rounds.weights)
    base = np.zeros(n_classes)
    if not rounds.members:
        base = np.log(
            np.maximum(np.bincount(dataset.y[:, 0], weight, n_classes) / weight.sum(), _MIN_WEIGHT_SHARE)
        )
    shares = shares_of(np.array(rounds.weights), np.array(rounds.errors), n_classes)
    if n_classes == 2:
        return replace(empty, base=np.diff(base), link="logistic"), shares
    return replace(empty, base=base, link="softmax"), shares


def fit_adaboost(
    dataset: Dataset,
    params: AdaBoostParams,
    tree: CartParams,
    seed: int,
    n_threads: int,
    emphasis: np.ndarray | None = None,
) -> tuple[TreeEnsemble, Rounds[TreeEnsemble]]:
    """Boost exact trees. `emphasis` multiplies the weights that trees see, but not those of their errors."""
    grower, y = ExactGrower(rank_dataset(dataset, tree.criterion, n_threads), tree), dataset.y[:, 0]
    n_classes = sum(class_counts(dataset))
    emphasis, votes = emphasis if n_classes else dataset.weight, votes_of(n_classes)

    def fit(own: np.ndarray, seed: int) -> tuple[TreeEnsemble, np.ndarray]:
        grown = grower.grow(
            own if emphasis is None else own * emphasis, seed, inner_values=tree.ccp_alpha > 0
        )
        grown = pruned(grown, tree.ccp_alpha)
        member = grown.tree
        if not n_classes:
            return member, Engine(member).scores(dataset.features, n_threads)[:, 0]
        labels = leaf_labels(member, 0, n_classes)
        if len(grown.rows) < len(y):
            predicted = labels[Engine(member).leaves(dataset.features, n_threads)[:, 0]]
        else:
            predicted = np.empty(len(y), np.int32)
            _label_rows(member.nodes, grown.rows, grown.starts, labels, predicted)
        return _voting_tree(member, labels, votes), predicted

    rounds = boost(fit, dataset, params, seed)
    empty, weights = combine_rounds(rounds, dataset)
    ensemble = concatenate([empty, *rounds.members])
    ensemble.trees.weight[:] = weights
    return ensemble, rounds


@kernel
def _label_rows(
    nodes: Nodes, rows: np.ndarray, starts: np.ndarray, labels: np.ndarray, predicted: np.ndarray
) -> None:
    for node in range(len(labels)):
        if nodes.feature[node] == LEAF:
            own, label = rows[starts[node] : starts[node] + nodes.rows[node]], labels[node]
            for index in range(len(own)):
                predicted[own[index]] = label


def _voting_tree(tree: TreeEnsemble, labels: np.ndarray, votes: np.ndarray) -> TreeEnsemble:
    width = votes.shape[1]
    if width == 1:
        return _with_leaves(tree, votes[:, 0], labels, width)
    pool, starts = one_hot(labels, width)
    return _with_leaves(tree, np.where(pool, votes[0, 0], votes[0, 1]), starts, width)


def _with_leaves(tree: TreeEnsemble, values: np.ndarray, starts: np.ndarray, width: int) -> TreeEnsemble:
    nodes, trees = (
        tree.nodes._replace(value_start=starts),
        tree.trees._replace(width=np.array([width], np.int32)),
    )
    return TreeEnsemble(nodes, trees, tree.categories, values, np.zeros(width))


def one_hot_tree(tree: TreeEnsemble, n_classes: int) -> TreeEnsemble:
    """A tree of votes as a classification tree whose leaves are one-hot."""
    if n_classes == 2:
        labels = (tree.values[tree.nodes.value_start] > 0).astype(np.int64)
    else:
        labels = leaf_labels(tree, 0, n_classes)
    return _with_leaves(tree, *one_hot(labels, n_classes), n_classes)
