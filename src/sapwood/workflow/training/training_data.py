"""What `train` learns from, and its rows where they fit in memory."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import polars as pl

from sapwood.data.gaps import Gap
from sapwood.data.roles import ROLES, Roles
from sapwood.data.split import fold_ids_by_row, split_by
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.cells.text import CELLS
from sapwood.files.source import ReadOptions
from sapwood.model.facts import TrainingFacts
from sapwood.runtime.errors import SettingError
from sapwood.table.frames import as_column
from sapwood.workflow.examples import Examples, usable_examples
from sapwood.workflow.frontend import option
from sapwood.workflow.memory import check_trees_fit
from sapwood.workflow.tables import InputFile, record_file
from sapwood.workflow.targets import choose_task, distinct_values, is_duration, markers_in, target_as
from sapwood.workflow.training.columns import ColumnOptions
from sapwood.workflow.training.holdout import ScoringSplit
from sapwood.workflow.training.ignored import possible_entities, read_ignored
from sapwood.workflow.training.sequences import sequence_columns

if TYPE_CHECKING:
    from sapwood.distributed.cluster import Cluster

Result = TypeVar("Result")


class Guide(Protocol):
    """Makes the groups or the times that `train` found, from any rows that have these `columns`."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def __call__(self, rows: Examples) -> pl.Series: ...


class TrainingRows(Protocol):
    def __len__(self) -> int: ...

    def scan(self, columns: Sequence[str], job: Callable[[Examples], Result]) -> list[Result]:
        """The job's result for each piece of the rows, with only these features. The job must pickle."""

    def guided(self, guides: Mapping[str, Guide | None]) -> "TrainingRows":
        """The same rows with another "group" or "time" for their splits to follow; None takes one away."""

    def split(self, split: ScoringSplit) -> "tuple[TrainingRows, Examples] | None":
        """The rows to train on and those to score on, or None if either would be empty."""

    def labels(self) -> Examples:
        """The rows' targets and weights, or a large sample of them."""

    def fit(self, estimator: Any) -> None: ...


@dataclass(frozen=True)
class TrainingData:
    """`columns` are all of the table's, and `target_read_as` is the target's type as it was read.

    The rows can also be scanned for the `ignored` columns, which no model may see.
    """

    rows: TrainingRows
    roles: Roles
    task: str
    options: ColumnOptions
    columns: list[str]
    formats: ColumnFormats
    target_read_as: pl.DataType
    ignored: list[str]

    def record_in(self, facts: TrainingFacts) -> None:
        """What a model keeps of its table, to read others like it."""
        record_file(facts, self.formats, self.columns)
        for role, spec in ROLES.items():
            if not spec.is_feature:
                facts.set_role_column(role, self.options.by_role.get(role))
        facts.target_dtype = "duration" if is_duration(self.target_read_as) else None


def load_training(
    table: InputFile, options: ColumnOptions, reading: ReadOptions, model: str, cluster: "Cluster | None"
) -> TrainingData:
    options, columns = options.as_named_in(table), table.source.frame.columns
    table.require_rows()
    roles = options.roles_among(columns)
    typed = {name: options.read(table, name) for name in columns if options.needs(name)}
    X, y = pl.DataFrame([typed[name] for name in roles.features]), typed[roles.target]
    if model == "sequence":
        roles = replace(roles, features=sequence_columns(X, roles.time))
        X = pl.DataFrame([typed[name] for name in roles.features])
    by_role = {role: typed[name] for role, name in options.by_role.items()}
    examples = usable_examples(X, y, by_role, markers_in(table, y))
    task, dtype = choose_task(distinct_values(examples.y), len(examples), options.task, y.dtype)
    ignored = {
        own.name: own for own in read_ignored(table, possible_entities(table.source, options, reading))
    }
    rows = RowsInMemory(replace(examples, y=target_as(dtype, examples.y)), task, cluster, roles.gap, ignored)
    return TrainingData(rows, roles, task, options, columns, table.reader.formats, y.dtype, list(ignored))


@dataclass(frozen=True)
class RowsInMemory:
    examples: Examples
    task: str
    cluster: "Cluster | None"
    gap: Gap | None = None
    ignored: dict[str, pl.Series] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.examples)

    def scan(self, columns: Sequence[str], job: Callable[[Examples], Result]) -> list[Result]:
        X, ignored, kept = self.examples.X, self.ignored, self.examples.positions
        cells = [ignored[name].gather(kept) if name in ignored else X[name] for name in columns]
        return [job(replace(self.examples, X=pl.DataFrame(cells)))]

    def guided(self, guides: Mapping[str, Guide | None]) -> TrainingRows:
        by_role = {role: cells for role, cells in self.examples.by_role.items() if role not in guides}
        by_role |= {role: self.scan(own.columns, own)[0] for role, own in guides.items() if own is not None}
        return replace(self, examples=replace(self.examples, by_role=by_role))

    def split(self, split: ScoringSplit) -> "tuple[TrainingRows, Examples] | None":
        examples, by_role = self.examples, self.examples.by_role
        if "query" in by_role and "time" not in by_role:
            by_role = {"group": by_role["query"]} | by_role
        if "group" in by_role or "time" in by_role:
            groups, time = (
                as_column(by_role[own], own) if own in by_role else None for own in ("group", "time")
            )
            fold_ids = split_by(groups, time, self.gap, split.seed).fold_ids
        else:
            classes = (
                examples.y.alias(CELLS).rank("dense").to_numpy() - 1
                if self.task == "classification"
                else None
            )
            fold_ids = fold_ids_by_row(len(examples), split.seed, classes)
        trains, is_scored = split.holdout.trains(fold_ids), split.is_scored(fold_ids, 0)
        if not (trains.any() and is_scored.any()):
            return None
        training = examples.where(trains)
        # With one group or one time left, inner splits can only go by rows.
        by_role = {
            role: cells
            for role, cells in training.by_role.items()
            if not ROLES[role].guides_splits or cells.n_unique() > 1
        }
        return replace(self, examples=replace(training, by_role=by_role)), examples.where(is_scored)

    def labels(self) -> Examples:
        return self.examples

    def fit(self, estimator: Any) -> None:
        examples = self.examples
        arguments: dict[str, Any] = {}
        check_trees_fit(estimator, self.task, examples.X)
        accepted = set(inspect.signature(estimator.fit).parameters)
        if "event" in examples.by_role:  # a survival model's `time` is its target
            accepted.remove("time")
        for role, cells in examples.by_role.items():
            if ROLES[role].argument in accepted:
                arguments[ROLES[role].argument] = cells.name if ROLES[role].is_in_model else cells
            elif role != "weight" and not ROLES[role].guides_splits:
                raise SettingError(f"{type(estimator).__name__} cannot use {option(role)}.")
        if self.gap is not None and "time" in arguments:
            arguments["gap"] = self.gap
        if self.cluster is None:
            estimator.fit(examples.X, examples.y, sample_weight=examples.weights, **arguments)
        else:
            from sapwood.distributed.fitting import fit_trees

            fit_trees(self.cluster, estimator, examples.X, examples.y, examples.weights, **arguments)
