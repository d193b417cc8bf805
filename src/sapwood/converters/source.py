"""What every library's reader returns, and how that becomes a `FittedModel`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapwood.converters.trees import SourceTree, ensemble_of
from sapwood.model.checks import check_model, require
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import LEAF, Combine, Link, renumbered
from sapwood.runtime.errors import ConversionError, DataError, SettingError, listed
from sapwood.table.columns import Categorical, Level, RawColumn, Times, as_categorical, plain_level
from sapwood.table.frames import RawTable, unnamed
from sapwood.table.inference import dtype_of
from sapwood.table.schema import Column, Feature, Schema, rank_feature
from sapwood.table.target import Target


@dataclass
class SourceModel:
    """`categories` lists each category column's values by code; trees test the `ordered` ones by threshold.

    `classes` has an entry for each target of a classifier, and is None for a regressor.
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


def refusal(library: str, what: str, advice: str = "") -> ConversionError:
    return ConversionError(f"Sapwood cannot convert {what}, which this {library} model has. {advice}".strip())


def numbered_classes(link: Link, n_scores: int) -> list[Any] | None:
    """The classes of a model that does not record their labels."""
    return [np.arange(max(n_scores, 2))] if link in ("logistic", "softmax") else None


def positions_in(
    data: RawTable, names: list[str] | None, n_columns: int, underscored: bool = False
) -> list[int]:
    """Where the model's columns stand in the user's `data`."""
    if names is None or data.names is None:
        if data.n_columns != n_columns:
            raise DataError(f"The model has {n_columns:,} columns, but data has {data.n_columns:,}.")
        return list(range(n_columns))
    found = {name.replace(" ", "_") if underscored else name: at for at, name in enumerate(data.names)}
    if absent := [name for name in names if name not in found]:
        raise DataError(f"The model needs {listed(absent)}, which data lacks.")
    return [found[name] for name in names]


def levels_in(column: RawColumn) -> list[Level]:
    return [] if isinstance(column, Times) else as_categorical(column).levels


def is_categorical(data: RawTable, position: int) -> bool:
    return isinstance(data.column(position), Categorical)


def to_model(source: SourceModel, data: RawTable | None, classes: Any, target: str | None) -> FittedModel:
    ensemble = ensemble_of(source.trees)
    require(ensemble.nodes.feature.max() < source.n_columns, "a node tests an unknown column")
    schema = _schema(source, data, set(np.unique(ensemble.nodes.feature).tolist()) - {LEAF})
    ensemble = renumbered(ensemble, np.cumsum([own.set_aside is None for own in schema.columns]) - 1)
    base = np.array(source.base, np.float64).ravel()
    ensemble = replace(ensemble, base=base, link=source.link, combine=source.combine)
    model = FittedModel(
        schema,
        _targets(source, len(base), classes, target),
        TreeScorer(ensemble),
        TrainingFacts(source=source.library),
    )
    check_model(model)
    return model


def _schema(source: SourceModel, data: RawTable | None, tested: set[int]) -> Schema:
    names, underscored = source.names, source.underscored
    if data is not None:
        positions = positions_in(data, names, source.n_columns, underscored)
        if data.names is not None:
            names, underscored = [data.names[at] for at in positions], False
    columns, features = [], []
    for at, name in enumerate(names or map(unnamed, range(source.n_columns))):
        if at not in source.categories:
            columns.append(Column(name, "number", "float", has_missing=True))
            features.append(Feature(at))
            continue
        levels = tuple(plain_level(level, name) for level in source.categories[at])
        dtype = "string" if any(isinstance(level, str) for level in levels) else dtype_of(levels)
        if not levels and at not in tested:
            columns.append(Column(name, "category", "string", set_aside="not used by the model"))
            continue
        columns.append(Column(name, "category", dtype, levels, has_missing=True, hashed=at in source.hashed))
        features.append(rank_feature(at, levels, levels) if at in source.ordered else Feature(at))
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
