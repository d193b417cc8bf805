"""Training rows, checked and encoded once for any learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.labels import Labels, input_columns, read_row_inputs
from sapwood.runtime.errors import DataError, SettingError, counted
from sapwood.runtime.exact import exact_sum
from sapwood.table.columns import RawColumn, check_length
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.frames import RawTable, as_table
from sapwood.table.inference import Hints, column_positions, infer_schema
from sapwood.table.new_categories import with_new_categories
from sapwood.table.offsets import OFFSET_KINDS, declared_offsets, read_offsets, total_offset
from sapwood.table.schema import Schema
from sapwood.table.target import (
    Target,
    check_complete,
    class_weights,
    classes_of,
    codes_among,
    default_positive,
    matched_columns,
    numbers_of,
    target_columns,
    usual_positive,
    weights_of,
)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a weight.

    `labels.y` is rows x targets: float64 numbers, or int32 positions among each target's classes. `kept`
    gives the rows' positions in the user's table, where some were dropped. `monotonic` is -1, 0 or 1 for
    each column: the direction of the score, which of two classes is the second one's.
    """

    features: Encoded
    targets: tuple[Target, ...]
    labels: Labels
    monotonic: np.ndarray
    kept: np.ndarray | None = None

    @property
    def schema(self) -> Schema:
        return self.features.schema

    @property
    def n_rows(self) -> int:
        return self.features.n_rows

    @property
    def y(self) -> np.ndarray:
        return self.labels.y

    @property
    def weight(self) -> np.ndarray | None:
        return self.labels.weight

    def with_labels(self, **changes: np.ndarray | None) -> "Dataset":
        return replace(self, labels=replace(self.labels, **changes))  # type: ignore[arg-type]

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        """Some of the rows, under the same schema and classes."""
        return replace(self, features=self.features.take(rows), labels=self.labels.take(rows), kept=None)


@dataclass(frozen=True)
class DatasetOptions:
    """How an estimator wants its rows read. A `schema` and `targets` from an earlier fit are kept."""

    classify: bool
    class_weight: Any = None
    categorical_features: Any = None
    monotonic_cst: Any = None
    schema: Schema | None = None
    targets: tuple[Target, ...] | None = None
    text_features: Any = False  # False for a model that cannot read text
    pos_label: Any = None
    adds_categories: bool = False  # to `schema`, for a warm start


def make_dataset(
    rows: Any, y: Any, sample_weight: Any, options: DatasetOptions, **row_inputs: Any
) -> Dataset:
    """Check the user's rows, drop those of zero weight, and infer a schema from the rest.

    `row_inputs` are the other fields of `Labels`, and `exposure`, as the user gave them.
    """
    table = as_table(rows)
    named_columns = target_columns(y) if options.targets is None else matched_columns(y, options.targets)
    _check_shapes(table, [column for _, column in named_columns])
    offsets: dict[str, Any] = {kind: row_inputs.pop(kind, None) for kind in OFFSET_KINDS}
    offset_values = read_offsets(offsets, table)
    weight, inputs = weights_of(sample_weight, table.n_rows), read_row_inputs(row_inputs, table)
    kept = None if weight is None or weight.all() else np.flatnonzero(weight)
    weighted_columns = named_columns
    if kept is not None and weight is not None:
        weighted_columns, weight = [(name, column.take(kept)) for name, column in named_columns], weight[kept]
    targets, outcomes = _read_targets(weighted_columns, weight, options)
    if options.class_weight is not None:
        weight = _weigh_classes(options.class_weight, targets, outcomes, weight, named_columns)
        if not weight.any():
            raise SettingError("class_weight is zero for every class, so no row is left to learn from.")
        # Such a class keeps its probability column, unlike one whose rows have no weight.
        if not weight.all():
            kept = np.flatnonzero(weight) if kept is None else kept[weight > 0]
            outcomes, weight = outcomes[weight > 0], weight[weight > 0]
    table = table if kept is None else table.take(kept)

    names = table.column_names
    if options.schema is not None:
        names = [column.name for column in options.schema.columns]
    monotonic = monotonic_directions(options.monotonic_cst, names)
    categorical = column_positions(options.categorical_features, names, "categorical_features")
    hints = Hints(set(categorical), set(np.flatnonzero(monotonic))).with_text(options.text_features, names)
    hints = replace(hints, set_aside=input_columns(row_inputs, table))
    schema = options.schema or infer_schema(table, replace(hints, offsets=declared_offsets(offsets, names)))
    if options.schema is not None and options.adds_categories:
        schema = with_new_categories(schema, table)
    check_monotonic(schema, monotonic)
    monotonic = toward_second_class(monotonic, targets[0], options.pos_label)
    features = encode(schema, table, quiet=options.schema is None)
    inputs = inputs if kept is None else {name: values[kept] for name, values in inputs.items()}
    if schema.offsets or offset_values:
        rows_kept = slice(None) if kept is None else kept
        inputs["offset"] = total_offset(
            features, {kind: own[rows_kept] for kind, own in offset_values.items()}
        )
    return Dataset(features, targets, Labels(outcomes, weight, **inputs), monotonic, kept)


def monotonic_directions(setting: Any, names: Sequence[str]) -> np.ndarray:
    """A `monotonic_cst` argument, a dict by column or a list of all columns, as one int8 a column."""
    directions = np.zeros(len(names), np.int8)
    if setting is None:
        return directions
    if isinstance(setting, Mapping):
        positions, given = column_positions(list(setting), names, "monotonic_cst"), list(setting.values())
    else:
        positions, given = list(range(len(names))), np.ravel(setting).tolist()
        if len(given) != len(names):
            raise SettingError(f"monotonic_cst has {len(given)} entries for {counted(len(names), 'column')}.")
    if wrong := [direction for direction in given if direction not in (-1, 0, 1)]:
        raise SettingError(f"monotonic_cst must hold -1, 0 or 1, not {wrong[0]!r}.")
    directions[positions] = given
    return directions


def toward_second_class(directions: np.ndarray, target: Target, pos_label: Any) -> np.ndarray:
    """The user's directions, which are those of the positive class's probability, as those of the score."""
    if target.classes is None or target.n_classes != 2 or not directions.any():
        return directions
    if pos_label is None and usual_positive(target.classes) is None:
        first, second = target.classes.tolist()
        raise SettingError(
            "In monotonic_cst, 1 means that the probability of the positive class rises with the column. "
            f"Say whether that class is {first!r} or {second!r} with pos_label (--positive in a command)."
        )
    return directions if target.positive else -directions


def check_monotonic(schema: Schema, directions: np.ndarray) -> None:
    ranked = {feature.column for feature in schema.features if feature.operation == "rank"}
    for position in sorted(set(np.flatnonzero(directions).tolist()) - ranked):
        if (column := schema.columns[position]).kind in ("category", "text") and column.set_aside is None:
            held = "texts" if column.kind == "text" else "categories"
            advice = " Make it an ordered pandas category or a polars Enum." * (column.kind == "category")
            raise SettingError(
                f"Column {column.name!r} holds {held}, which have no order to be monotone in.{advice}"
            )


def _check_shapes(table: RawTable, targets: list[RawColumn]) -> None:
    shape = f"(shape=({table.n_rows}, {table.n_columns})) while a minimum of 1 is required."
    if not table.n_columns:
        raise DataError(f"The table has no columns to learn from: 0 feature(s) {shape}")
    if not table.n_rows:
        raise DataError(f"The table has no rows to learn from: 0 sample(s) {shape}")
    if not targets:
        raise DataError("The target y has no columns.")
    check_length(targets[0], table.n_rows, "the target y")


def _read_targets(
    named_columns: list[tuple[str | None, RawColumn]], weight: np.ndarray | None, options: DatasetOptions
) -> tuple[tuple[Target, ...], np.ndarray]:
    if options.pos_label is not None and len(named_columns) > 1:
        raise SettingError(f"pos_label needs one target, but y has {len(named_columns)} columns.")
    targets, outcomes = [], []
    for index, (name, column) in enumerate(named_columns):
        check_complete(column)
        classes = options.targets[index].classes if options.targets else None
        if classes is not None:
            outcome = codes_among(classes, column)
        else:
            classes, outcome = classes_of(column) if options.classify else (None, numbers_of(column))
        target = Target(name, classes)
        if options.targets:  # a threshold or a calibration would not suit the model that grows from here
            target = replace(options.targets[index], threshold=None, calibration=())
        elif classes is not None and len(classes) == 2:
            totals = [
                own.sum() if weight is None else exact_sum(weight[own])
                for own in (outcome == 0, outcome == 1)
            ]
            target = replace(target, positive=default_positive(classes, totals))
        targets.append(target.with_pos_label(options.pos_label))
        outcomes.append(outcome)
    return tuple(targets), np.stack(outcomes, axis=1)


def _weigh_classes(
    setting: Any,
    targets: tuple[Target, ...],
    codes: np.ndarray,
    weight: np.ndarray | None,
    all_columns: list[tuple[str | None, RawColumn]],
) -> np.ndarray:
    settings = setting if isinstance(setting, list) else [setting] * len(targets)
    if len(settings) != len(targets):
        raise SettingError(f"class_weight has {len(settings)} entries for {counted(len(targets), 'target')}.")
    combined = np.ones(len(codes)) if weight is None else weight.copy()
    for own, target, column, (_, raw) in zip(settings, targets, codes.T, all_columns, strict=True):
        assert target.classes is not None
        totals = np.bincount(column, minlength=len(target.classes))
        if weight is not None:  # exactly, so that the rows' order and grouping cannot matter
            totals = np.array([float(exact_sum(weight[column == code])) for code in range(len(totals))])
        known = classes_of(raw.take(~raw.missing()))[0].tolist()
        combined *= class_weights(own, target.classes, totals, known)[column]
    return combined
