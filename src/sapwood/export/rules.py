"""Decision rules: the conditions that lead to each node of one tree, in the table's own names."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import LEAF
from sapwood.runtime.display import escape_unprintable
from sapwood.runtime.errors import counted
from sapwood.table.thresholds import threshold_text
from sapwood.table.wording import by_value, quoted

_MAX_SHARES = 3


@dataclass(frozen=True, repr=False)
class Rule:
    """One leaf of a tree. It prints as a sentence.

    Attributes
    ----------
    conditions : tuple of str
        One for each column on the way to the leaf.
    prediction : label or number
        A list of those where there are several targets.
    outcome : str
        The prediction as text, with the class's share of the leaf where that is known. The share says
        "by weight" where rows had weights, or were drawn more than once.
    rows : int
        The number of distinct training rows that came here.
    leaf : int
        The leaf's number, as `apply` gives it.
    """

    conditions: tuple[str, ...]
    prediction: Any
    outcome: str
    rows: int
    leaf: int

    def __repr__(self) -> str:
        start = f"if {' and '.join(self.conditions)} then" if self.conditions else "always"
        return f"{start} {self.outcome} [{counted(self.rows, 'row')}]"


@dataclass(frozen=True)
class _ValueRange:
    """What the tests so far say of one feature."""

    above: str | None = None
    up_to: str | None = None
    among: np.ndarray | None = None
    excluded: tuple[Any, np.ndarray] | None = None  # a linked list, which a long chain extends cheaply
    has_values: bool = True
    has_missing: bool = True


class Visit(NamedTuple):
    """A node and the path to it. A multiway split counts as one node."""

    node: int
    parent: int  # -1 for the root
    depth: int
    feature: int  # the one that its parent tests
    ranges: dict[int, _ValueRange]


class TreeReader:
    """Describes a model of one tree.

    `neighbours` are nodes x 2: the training values around each threshold. With `holds_votes`, each leaf
    stores only the class that it votes for, and not its class shares.
    """

    def __init__(
        self, model: FittedModel, neighbours: np.ndarray | None = None, holds_votes: bool = False
    ) -> None:
        self.model, self._schema, self._nodes = model, model.schema, model.ensemble.nodes
        self._neighbours = np.zeros((len(self._nodes.left), 2)) if neighbours is None else neighbours
        self.holds_votes = holds_votes
        self._share_note = " by weight" if (self._nodes.weight != self._nodes.rows).any() else ""

    def rules(self) -> list[Rule]:
        """One rule a leaf, from left to right."""
        return [
            Rule(
                tuple(self.condition(visit, feature) for feature in visit.ranges),
                *self.outcome(visit.node),
                int(self._nodes.rows[visit.node]),
                visit.node,
            )
            for visit in self.visits()
            if self._nodes.feature[visit.node] == LEAF
        ]

    def visits(self, max_depth: int | None = None) -> Iterator[Visit]:
        """The nodes down to a depth, each before its branches."""
        nodes, waiting = self._nodes, [Visit(0, -1, 0, LEAF, {})]
        while waiting:
            visit = waiting.pop()
            parent, depth, feature = visit.parent, visit.depth, int(nodes.feature[visit.node])
            if not nodes.continues[visit.node]:
                yield visit
                if depth == max_depth:
                    continue
                parent, depth = visit.node, depth + 1
            if feature != LEAF:
                left, right = self._divide(visit.node, visit.ranges.get(feature, _ValueRange()))
                for child, side in ((nodes.left[visit.node] + 1, right), (nodes.left[visit.node], left)):
                    waiting.append(Visit(int(child), parent, depth, feature, visit.ranges | {feature: side}))

    def scores(self, leaf: int) -> np.ndarray:
        ensemble, start = self.model.ensemble, self._nodes.value_start[leaf]
        return np.asarray(
            ensemble.values[start : start + len(ensemble.base)] * ensemble.trees.weight[0] + ensemble.base
        )

    def outcome(self, leaf: int) -> tuple[Any, str]:
        """A leaf's prediction, and that as text."""
        model, scores = self.model, self.scores(leaf)[None]
        prediction = model.labels_from(scores).tolist()[0]
        each = prediction if len(model.targets) > 1 else [prediction]
        if model.target.classes is None:
            texts = [_number_text(number) for number in each]
        else:
            shares = model.probabilities_from(scores)
            pairs = zip(model.targets, shares if len(each) > 1 else [shares], strict=True)
            chances = [own[0, target.predicted_codes(own)[0]] for target, own in pairs]
            texts = [self._class_text(*own) for own in zip(each, chances, strict=True)]
        names = [f"{escape_unprintable(target.name)} = " if target.name else "" for target in model.targets]
        return prediction, ", ".join(name + text for name, text in zip(names, texts, strict=True))

    def values_text(self, values: np.ndarray) -> str:
        """One target's mean, or the shares of its commonest classes."""
        if (classes := self.model.target.classes) is None:
            return f"mean {_number_text(values[0])}"
        ranked = np.argsort(-values, kind="stable")[: np.count_nonzero(values)]
        texts = [f"{quoted(classes.item(at))} {_percent(values[at])}" for at in ranked[:_MAX_SHARES]]
        return ", ".join(texts + ["…"] * (len(ranked) > _MAX_SHARES)) + self._share_note

    def condition(self, visit: Visit, feature: int) -> str:
        """All that the path to a node says of one feature."""
        known, name = visit.ranges[feature], escape_unprintable(self._schema.feature_name(feature))
        column = self._schema.columns[self._schema.features[feature].column]
        if self._schema.is_category[feature]:
            text = self._category_text(name, column.categories, known)
        elif not known.has_values:
            text = None
        elif known.above is None and known.up_to is None:
            return f"{name} is not missing"
        elif column.dtype == "boolean":
            text = f"{name} is {known.above is not None}"
        elif known.up_to is None:
            text = f"{name} > {known.above}"
        else:
            text = ("" if known.above is None else f"{known.above} < ") + f"{name} <= {known.up_to}"
        if text is None:
            return f"{name} is missing"
        return f"({text} or missing)" if known.has_missing and column.has_missing else text

    def _class_text(self, label: Any, share: float) -> str:
        return quoted(label) + ("" if self.holds_votes else f" ({_percent(share)}{self._share_note})")

    def _divide(self, node: int, known: _ValueRange) -> tuple[_ValueRange, _ValueRange]:
        nodes = self._nodes
        left = replace(known, has_missing=known.has_missing and bool(nodes.missing_left[node]))
        right = replace(known, has_missing=known.has_missing and not nodes.missing_left[node])
        threshold = float(nodes.threshold[node])
        if math.isnan(threshold):
            codes = self.model.ensemble.left_categories(node)
            return replace(left, among=codes, excluded=None), replace(right, excluded=(known.excluded, codes))
        if threshold == math.inf:
            return left, replace(right, has_values=False)
        feature = self._schema.features[nodes.feature[node]]
        if feature.operation == "rank" and feature.table is not None:
            last = np.where(feature.table <= threshold, feature.table, -1).argmax()
            text = quoted(self._schema.columns[feature.column].categories[last])
            return replace(left, up_to=text), replace(right, above=text)
        text = threshold_text(
            self._schema, int(nodes.feature[node]), threshold, *self._neighbours[node].tolist()
        )
        return replace(left, up_to=text), replace(right, above=text)

    def _category_text(self, name: str, categories: tuple[Any, ...], known: _ValueRange) -> str | None:
        """Name the categories that come here or, where that is shorter, those that do not."""
        excluded, link = set(), known.excluded
        while link is not None:
            link, codes = link
            excluded.update(codes.tolist())
        if known.among is None and not excluded:
            return f"{name} is not missing"
        negated = known.among is None and 2 * len(excluded) < len(categories)
        candidates = range(len(categories)) if known.among is None else known.among.tolist()
        listed = excluded if negated else set(candidates) - excluded
        words = [quoted(level) for level in sorted((categories[code] for code in listed), key=by_value)]
        if len(words) == 1:
            return f"{name} {'is not' if negated else 'is'} {words[0]}"
        return f"{name} {'not in' if negated else 'in'} {{{', '.join(words)}}}" if words else None


def _number_text(number: float) -> str:
    return f"{number:.0f}" if 1e6 <= abs(number) < 1e15 else f"{number:.6g}"


def _percent(share: float) -> str:
    return ">99%" if 0.99 < share < 1 else "<1%" if share < 0.01 else f"{share:.0%}"
