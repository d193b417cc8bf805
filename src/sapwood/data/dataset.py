"""Training rows, checked and encoded once for any learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.classes import count_classes, require_weighted_class
from sapwood.data.labels import Labels, input_columns, read_row_inputs
from sapwood.data.weights import weighted_rows
from sapwood.runtime.errors import DataError, SettingError, counted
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
    classes_of,
    codes_among,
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

    def hints(self, names: Sequence[str], row_inputs: Mapping[str, Any]) -> Hints:
        """What these arguments, and any offsets among the inputs, say of the columns."""
        monotonic = np.flatnonzero(monotonic_directions(self.monotonic_cst, names)).tolist()
        categorical = column_positions(self.categorical_features, names, "categorical_features")
        hints = Hints(set(categorical), set(monotonic)).with_text(self.text_features, names)
        return replace(hints, offsets=declared_offsets(row_inputs, names))

    def score_directions(self, schema: Schema, target: Target) -> np.ndarray:
        """The constraints, checked against the schema, as `Dataset.monotonic` holds them."""
        directions = monotonic_directions(self.monotonic_cst, [column.name for column in schema.columns])
        _check_monotonic(schema, directions)
        return _toward_second_class(directions, target, self.pos_label)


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
    kept, weight = weighted_rows(weights_of(sample_weight, table.n_rows))
    inputs = read_row_inputs(row_inputs, table)
    targets, outcomes, weight = _read_targets(named_columns, kept, weight, options)
    if options.class_weight is not None:
        # A class without weight keeps its probability column, unlike one whose rows have none.
        rest, weight = weighted_rows(weight)
        if rest is not None:
            kept, outcomes = rest if kept is None else kept[rest], outcomes[rest]
    table = table if kept is None else table.take(kept)

    schema = options.schema
    names = table.column_names if schema is None else [column.name for column in schema.columns]
    hints = options.hints(names, offsets if schema is None else {})
    if schema is None:
        schema = infer_schema(table, replace(hints, set_aside=input_columns(row_inputs, table)))
    elif options.adds_categories:
        schema = with_new_categories(schema, table)
    monotonic = options.score_directions(schema, targets[0])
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


def _toward_second_class(directions: np.ndarray, target: Target, pos_label: Any) -> np.ndarray:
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


def _check_monotonic(schema: Schema, directions: np.ndarray) -> None:
    ranked = {feature.column for feature in schema.features if feature.operation == "rank"}
    for position in sorted(set(np.flatnonzero(directions).tolist()) - ranked):
        if (column := schema.columns[position]).kind in ("category", "text") and column.set_aside is None:
            held = "texts" if column.kind == "text" else "categories"
            advice = (
                " Make it an ordered pandas category or a polars Enum." if column.kind == "category" else ""
            )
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
    named_columns: list[tuple[str | None, RawColumn]],
    kept: np.ndarray | None,
    weight: np.ndarray | None,
    options: DatasetOptions,
) -> tuple[tuple[Target, ...], np.ndarray, np.ndarray | None]:
    """The targets, and the kept rows' outcomes and weights, which include those of their classes."""
    n_targets, setting = len(named_columns), options.class_weight
    if options.pos_label is not None and n_targets > 1:
        raise SettingError(f"pos_label needs one target, but y has {n_targets} columns.")
    settings = setting if isinstance(setting, list) else [setting] * n_targets
    if len(settings) != n_targets:
        raise SettingError(f"class_weight has {len(settings)} entries for {counted(n_targets, 'target')}.")
    targets, outcomes, combined = [], [], weight
    for index, ((name, given), class_weight) in enumerate(zip(named_columns, settings, strict=True)):
        check_complete(column := given if kept is None else given.take(kept))
        classes = options.targets[index].classes if options.targets else None
        if classes is not None:
            outcome = codes_among(classes, column)
        else:
            classes, outcome = classes_of(column) if options.classify else (None, numbers_of(column))
        target = Target(name)
        if classes is not None:
            totals = count_classes(classes, outcome, weight, given, class_weight)
            target = totals.target(name)
            if setting is not None:
                factors = totals.factors(class_weight)[outcome]
                require_weighted_class(combined := factors if combined is None else combined * factors)
        if options.targets:  # a threshold or a calibration would not suit the model that grows from here
            target = replace(options.targets[index], threshold=None, calibration=())
        targets.append(target.with_pos_label(options.pos_label))
        outcomes.append(outcome)
    return tuple(targets), np.stack(outcomes, axis=1), combined
