"""The columns that `predict` gives: a block of rows at a time, here or on workers."""

import functools
import itertools
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from sapwood.files.formats.columnar import cast_to, common_type
from sapwood.files.source import ReadOptions
from sapwood.files.writing import has_types, write_table
from sapwood.model.fitted import FittedModel
from sapwood.runtime import progress
from sapwood.runtime.errors import SapwoodError, SapwoodWarning, SettingError, counted, listed, warn
from sapwood.workflow.blocks import Opener
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.tables import header_of, typed_if_lossless

if TYPE_CHECKING:
    from sapwood.distributed.cluster import Cluster

_recording = threading.Lock()  # warnings are caught for a whole process at once


@dataclass(frozen=True)
class PredictOptions:
    coverage: float | None = None
    explains: bool = False
    n_reasons: int | None = None  # None gives every column's effect
    n_jobs: int | None = None

    def check_suits(self, model: FittedModel) -> None:
        if self.coverage is not None:
            _check_intervals(model, self.coverage)
        if self.explains and not model.is_trees:
            raise SettingError(
                "Reasons for a whole table need a tree model, which this is not; "
                "`sapwood explain --row` explains one row at a time."
            )


class PredictedBlock(NamedTuple):
    place: str
    kept: list[pl.Series]
    is_text: bool
    columns: list[pl.Series]
    warnings: list[Warning]

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    def frame(self, *, typed: bool) -> pl.DataFrame:
        """`typed` is for a result that keeps types, in which a kept column of text may get one."""
        kept = map(typed_if_lossless, self.kept) if typed and self.is_text else self.kept
        return pl.DataFrame([*kept, *self.columns])


def predict_blocks(
    model: FittedModel, openers: Iterable[Opener], request: PredictOptions, cluster: "Cluster | None"
) -> Iterator[PredictedBlock]:
    """The output, in the order of the input. A warning is given once, not for every block."""
    blocks, told, n_rows = _each_predicted(model, openers, request, cluster), set[object](), 0
    first = list(itertools.islice(blocks, 2))
    for block in itertools.chain(first, blocks):
        _check_distinct([cells.name for cells in block.kept], [cells.name for cells in block.columns])
        for warning in block.warnings:
            if not (topics := _topics(warning)) <= told:
                told |= topics
                _repeat(warning, None if len(first) == 1 else block.place)
        progress.report("Rows", n_rows := n_rows + block.n_rows)
        yield block


def write_blocks(blocks: Iterable[PredictedBlock], out: Path, title: str, *, guard_formulas: bool) -> None:
    """Write each block as it comes. `title` names the work, for its progress."""
    sizes = []

    def frames() -> Iterator[pl.DataFrame]:
        for block in blocks:
            sizes.append(block.n_rows)
            yield block.frame(typed=has_types(out))

    with frontend.get().step(title, in_logs=False):
        write_table(frames(), out, guard_formulas=guard_formulas)
    frontend.get().note(f"Wrote {counted(sum(sizes), 'row')} to {out}")


def as_one_frame(blocks: Iterable[PredictedBlock]) -> pl.DataFrame:
    """A kept column whose blocks differ in type gets the one that holds them all, as in a Parquet file."""
    frames = [block.frame(typed=True) for block in blocks]
    types = [common_type(own) or pl.String() for own in zip(*(frame.dtypes for frame in frames), strict=True)]
    names = frames[0].columns  # files may spell a kept column's name differently
    renamed = (pl.DataFrame(dict(zip(names, frame, strict=True))) for frame in frames)
    return pl.concat(cast_to(frame, dict(zip(names, types, strict=True))) for frame in renamed)


def beside_pandas(blocks: Iterable[PredictedBlock], table: Any, keep: Sequence[str]) -> Any:
    """The predictions with the index of a pandas table, after its own `keep` columns with their types."""
    predicted, labels = (
        pl.concat(pl.DataFrame(block.columns) for block in blocks),
        list(map(str, table.columns)),
    )
    names = header_of("The table", labels, ReadOptions()).column_names(keep)
    _check_distinct(names, predicted.columns)
    kept = table.iloc[:, list(map(labels.index, names))]
    return kept.assign(**{cells.name: cells.to_numpy(writable=True) for cells in predicted})


def _each_predicted(
    model: FittedModel, openers: Iterable[Opener], request: PredictOptions, cluster: "Cluster | None"
) -> Iterator[PredictedBlock]:
    if cluster is None:
        return (_predict_block(request, opener, model) for opener in openers)
    from sapwood.data.parts import Task
    from sapwood.distributed.executor import DaskExecutor

    executor, request = DaskExecutor(cluster), replace(request, n_jobs=min(cluster.workers().values()))
    shared = executor.shared(model)
    return executor.map(
        Task(functools.partial(_predict_block, request, opener), [shared]) for opener in openers
    )


def _topics(warning: Warning) -> set[object]:
    """What a warning says of each column, without its counts and examples."""
    if not isinstance(warning, SapwoodWarning):
        return {str(warning)}
    return {(warning.kind, column) for column in warning.columns or [None]}


def _repeat(warning: Warning, place: str | None) -> None:
    message = str(warning) if place is None else f"In {place}, and perhaps further on: {warning}"
    if isinstance(warning, SapwoodWarning):
        warn(message, type(warning), kind=warning.kind, columns=warning.columns)
    else:
        warn(message, kind="other_library")


def _check_intervals(model: FittedModel, coverage: float) -> None:
    if task := model.target.order_task:
        raise SettingError(f"{option('interval')} is for regression, but this is a {task} model.")
    if model.target.classes is not None:
        raise SettingError(
            f"{option('interval')} is for regression, but the model predicts classes; see its probabilities."
        )
    if model.intervals is None:
        raise SapwoodError(
            f"The model kept 0 held-out errors, so it has no {option('interval', coverage)}; "
            f"train it on more rows and without {option('no_score')}, "
            "or in Python call calibrate(X, y) with rows that it never saw."
        )
    n_errors = len(model.intervals.errors)
    if (n_errors + 1) * (1 - coverage) / 2 + 1e-9 < 1:
        raise SapwoodError(
            f"The model kept {n_errors:,} held-out errors, too few for {option('interval', coverage)}; "
            f"ask for less, or train it on more rows."
        )


def _check_distinct(kept: Collection[str], predicted: Collection[str]) -> None:
    if clashes := sorted(set(kept) & set(predicted)):
        raise SettingError(
            f"{option('keep')} cannot copy {listed(clashes)}, since the output has a column of that name."
        )


def _predict_block(request: PredictOptions, opener: Opener, model: FittedModel) -> PredictedBlock:
    with _recording, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        place, features, kept, is_text = opener(model)
        columns = _predicted(model, features, request.coverage, request.n_jobs)
        if request.explains:
            from sapwood.workflow.reason_columns import reason_columns  # loads Numba

            columns += reason_columns(model, features, request.n_reasons, request.n_jobs)
    told = [record.message for record in caught if isinstance(record.message, Warning)]
    return PredictedBlock(place, kept, is_text, columns, told)


def _predicted(
    model: FittedModel, X: pl.DataFrame, coverage: float | None, n_jobs: int | None
) -> list[pl.Series]:
    classes = model.target.classes
    if classes is None:
        bounds = () if coverage is None else model.predict_interval(X, coverage, n_jobs).T
        return list(map(pl.Series, ("prediction", "lower", "upper"), (model.predict(X, n_jobs), *bounds)))
    scores = model.scores(X, n_jobs)
    return class_columns(classes, model.labels_from(scores), model.probabilities_from(scores))


def class_columns(classes: np.ndarray, chosen: np.ndarray, probabilities: np.ndarray) -> list[pl.Series]:
    labels = pl.Series(classes.tolist())
    prediction = pl.Series("prediction", chosen.tolist() if chosen.dtype == object else chosen, labels.dtype)
    names = (f"probability_{label}" for label in labels.cast(pl.String))
    return [prediction, *map(pl.Series, names, probabilities.T)]
