"""What every library's reader returns, and how that becomes a `FittedModel`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from sapwood.converters.gaps import BLANKS, drop_blanks, follows_gaps, route_gaps
from sapwood.converters.sample import Sample
from sapwood.converters.trees import SourceTree, ensemble_of
from sapwood.model.checks import check_model, require
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import LEAF, Combine, Link, renumbered
from sapwood.runtime.errors import ConversionError, SettingError
from sapwood.table.columns import plain_level
from sapwood.table.frames import unnamed
from sapwood.table.inference import dtype_of
from sapwood.table.schema import Column, Feature, Schema, rank_feature
from sapwood.table.target import Target


@dataclass
class SourceModel:
    """`categories` lists each category column's values by code; trees test the `ordered` ones by threshold.

    `classes` has an entry for each target of a classifier, and is None for a regressor. `gaps` has the
    category that stands for a missing value, in each column that the library knew no other gap in.

    An object can `answer` rows itself: with probabilities or numbers, or raw scores if it `answers_scores`.
    It takes its `labelled` columns only as pandas categories.
    """

    library: str
    trees: list[SourceTree]
    base: Any
    n_columns: int
    names: list[str] | None
    link: Link = "identity"
    classes: list[Any] | None = None
    categories: dict[int, Sequence[Any]] = field(default_factory=dict)
    ordered: frozenset[int] = frozenset()
    hashed: frozenset[int] = frozenset()
    combine: Combine = "sum"
    underscored: bool = False  # the library wrote each space in a name as an underscore
    dense_only: bool = False
    gaps: dict[int, str | None] = field(default_factory=dict)
    answer: Callable[[Any], Any] | None = None
    answers_scores: bool = False
    labelled: frozenset[int] = frozenset()
    array_holds: Literal["labels", "codes"] | None = None  # for categories; None if only a frame can
    rounding: float = 1e-12  # the library's relative error in each addition


def refusal(library: str, what: str, advice: str = "") -> ConversionError:
    return ConversionError(f"Sapwood cannot convert {what}, which this {library} model has. {advice}".strip())


def numbered_classes(link: Link, n_scores: int) -> list[Any] | None:
    """The classes of a model that does not record their labels."""
    return [np.arange(max(n_scores, 2))] if link in ("logistic", "softmax") else None


def class_order(source: SourceModel, classes: Any) -> list[int]:
    """The positions of the source's classes from the least label up, as scikit-learn expects them."""
    labels = _labels(source.classes[0] if classes is None and source.classes else classes).tolist()
    return sorted(range(len(labels)), key=lambda at: (isinstance(labels[at], str), labels[at]))


def to_model(source: SourceModel, data: Sample | None, classes: Any, target: str | None) -> FittedModel:
    """It rewrites the source's trees."""
    base = np.array(source.base, np.float64).ravel()
    targets = _targets(source, len(base), classes, target)
    if len(targets) == 1 and (labels := targets[0].classes) is not None:
        if len(labels) < 2 and source.link != "identity":
            raise refusal(source.library, "a single class")
        order = class_order(source, classes)
        if order != sorted(order):
            base = _reorder_scores(source, base, order)
            targets = (Target(target, labels[order], positive=int(len(order) > 2)),)
    for column in source.categories:
        _merge_blanks(source, column)
    ensemble = ensemble_of(source.trees)
    require(ensemble.nodes.feature.max() < source.n_columns, "a node tests an unknown column")
    schema = _schema(source, data, set(np.unique(ensemble.nodes.feature).tolist()) - {LEAF})
    ensemble = renumbered(ensemble, np.cumsum([own.set_aside is None for own in schema.columns]) - 1)
    ensemble = replace(ensemble, base=base, link=source.link, combine=source.combine)
    model = FittedModel(schema, targets, TreeScorer(ensemble), TrainingFacts(source=source.library))
    check_model(model)
    return model


def _reorder_scores(source: SourceModel, base: np.ndarray, order: list[int]) -> np.ndarray:
    """Make the trees score the classes in this order, and return their base."""
    for tree in source.trees:
        if source.link == "logistic":
            tree.values = -tree.values
        elif tree.values.size > len(tree.left):
            tree.values = tree.values[:, order]
        else:
            tree.output = order.index(tree.output)
    return -base if source.link == "logistic" else base[order]


def _merge_blanks(source: SourceModel, column: int) -> None:
    """Sapwood has one kind of gap, so the trees must treat alike all the kinds that the library takes."""
    levels = source.categories[column]
    codes = {level: code for code, level in enumerate(levels) if level in BLANKS}
    if column in source.gaps and source.gaps[column] in levels:
        route_gaps(source.trees, column, levels.index(source.gaps[column]))
    for blank, code in codes.items():
        if not follows_gaps(source.trees, column, code):
            name = source.names[column] if source.names else column
            raise ConversionError(
                f"This {source.library} model tells the category {blank!r} from a missing value in column "
                f"{name!r}, and Sapwood reads both as missing. Train it with a word in place of {blank!r}."
            )
    if codes:
        drop_blanks(source.trees, column, levels)


def _schema(source: SourceModel, data: Sample | None, tested: set[int]) -> Schema:
    names, underscored = source.names, source.underscored
    if data is not None:
        positions = data.positions(names, source.n_columns, underscored)
        if data.table.names is not None:
            names, underscored = [data.table.names[at] for at in positions], False
    columns, features = [], []
    for at, name in enumerate(names or map(unnamed, range(source.n_columns))):
        if at not in source.categories:
            columns.append(Column(name, "number", "float", has_missing=True))
            features.append(Feature(at))
            continue
        order = ["" if level is None else plain_level(level, name) for level in source.categories[at]]
        levels = tuple(level for level in order if level != "")
        dtype = (
            "string" if any(isinstance(level, str) for level in source.categories[at]) else dtype_of(levels)
        )
        if not levels and at not in tested:
            columns.append(Column(name, "category", "string", set_aside="not used by the model"))
            continue
        columns.append(Column(name, "category", dtype, levels, has_missing=True, hashed=at in source.hashed))
        features.append(rank_feature(at, levels, order) if at in source.ordered else Feature(at))
    underscored = underscored and any("_" in name for name in names or ())
    return Schema(
        tuple(columns),
        tuple(features),
        named=names is not None,
        underscored=underscored,
        dense_only=source.dense_only,
    )


def _targets(source: SourceModel, n_scores: int, classes: Any, name: str | None) -> tuple[Target, ...]:
    each: list[Any] = [None] * n_scores if source.classes is None else list(map(_labels, source.classes))
    if len(each) > 1 and (classes is not None or name is not None):
        raise SettingError(f"classes and target are for a model of one target, but this has {len(each):,}.")
    if classes is not None:
        if each[0] is None:
            raise SettingError("The model predicts numbers, so it takes no classes.")
        if isinstance(classes, str) or len(set(classes)) != len(classes) or len(classes) != len(each[0]):
            raise SettingError(f"classes must list {len(each[0]):,} different labels, not {classes!r}.")
        each = [_labels(classes)]
    return tuple(Target(name, own) for own in each)


def _labels(classes: Iterable[Any]) -> np.ndarray:
    labels = [plain_level(label, "classes") for label in classes]
    return np.array(labels, object if any(isinstance(label, str) for label in labels) else None)
