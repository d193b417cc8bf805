"""The work of `predict`: a block of rows at a time, here or on workers."""

import functools
import itertools
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from sapwood.files.formats.parquet import Chunk, ParquetFile
from sapwood.files.paths import is_parquet, short_names
from sapwood.files.source import ReadOptions, typed_source
from sapwood.files.writing import check_writable, has_types
from sapwood.model.fitted import FittedModel
from sapwood.runtime import progress
from sapwood.runtime.errors import SapwoodError, SettingError, listed, warn
from sapwood.workflow.tables import InputFile, blocks_of, formats_of, header_of

if TYPE_CHECKING:
    from sapwood.distributed.cluster import Cluster

_recording = threading.Lock()  # warnings are caught for a whole process at once


@dataclass(frozen=True)
class PredictOptions:
    options: ReadOptions
    keep: list[str]
    coverage: float | None
    out: Path | None
    keep_empty_rows: bool = True
    explains: bool = False
    n_reasons: int | None = None  # None gives every column's effect


class _Block(NamedTuple):
    place: str
    features: pl.DataFrame
    kept: list[pl.Series]


class _PredictedBlock(NamedTuple):
    place: str
    frame: pl.DataFrame
    warnings: list[str]


_Opener = Callable[[FittedModel], _Block]


class Predictions:
    def __init__(self, model: FittedModel, files: list[Path], request: PredictOptions) -> None:
        self._model, self._request = model, request
        if request.coverage is not None:
            _check_intervals(model, request.coverage)
        if request.explains and not model.is_trees:
            raise SettingError(
                "Reasons for a whole file need a tree model, but this one holds a network; "
                "`sapwood explain --row` explains one row at a time."
            )
        named = zip(files, short_names(files), strict=True)
        self._files = [ParquetFile.at(path, name) if is_parquet(path) else path for path, name in named]
        self._check_size(sum(file.n_rows for file in self._files if isinstance(file, ParquetFile)))
        self.n_rows = 0

    def frames(self, cluster: "Cluster | None") -> Iterator[pl.DataFrame]:
        """The output, in the order of the input. A warning is given once, not for every block."""
        blocks, told = self._predicted_blocks(cluster), set[object]()
        first = list(itertools.islice(blocks, 2))
        for place, frame, messages in itertools.chain(first, blocks):
            for message in messages:
                if not (topics := _topics(message)) <= told:
                    told |= topics
                    warn(message if len(first) == 1 else f"In {place}, and perhaps further on: {message}")
            self.n_rows += frame.height
            progress.report("Rows", self.n_rows)
            yield frame

    def _predicted_blocks(self, cluster: "Cluster | None") -> Iterator[_PredictedBlock]:
        predict = functools.partial(_predict_block, self._request)
        if cluster is None:
            return (predict(None, opener, self._model) for opener in self._openers())
        from sapwood.data.parts import Task
        from sapwood.distributed.executor import DaskExecutor

        executor, n_jobs = DaskExecutor(cluster), min(cluster.workers().values())
        model = executor.shared(self._model)
        return executor.map(
            Task(functools.partial(predict, n_jobs, opener), [model]) for opener in self._openers()
        )

    def _openers(self) -> Iterator[_Opener]:
        """Workers read Parquet themselves. Text is read here, since one block's formats decide the next's."""
        model, request, n_rows = self._model, self._request, 0
        filled = [file for file in self._files if isinstance(file, Path) or file.n_rows]
        for file in filled or self._files[:1]:
            if isinstance(file, ParquetFile):
                columns = _needed(file, model, request)
                yield from (
                    functools.partial(_open_chunk, chunk, columns, request) for chunk in file.chunks()
                )
                continue
            options = replace(request.options, keep_empty_rows=request.keep_empty_rows)
            for table in blocks_of(file, options, model, formats_of(model)):
                self._check_size(n_rows := n_rows + table.source.frame.height)
                yield functools.partial(_opened, _block_of(table, model, request))

    def _check_size(self, n_rows: int) -> None:
        if self._request.out is not None:
            check_writable(self._request.out, n_rows)


def feature_blocks(
    model: FittedModel, files: list[Path], options: ReadOptions, *, keep_empty_rows: bool = False
) -> Iterator[pl.DataFrame]:
    """The model's columns, a block of rows at a time. `keep_empty_rows` gives the rows of `predict`."""
    reader = Predictions(model, files, PredictOptions(options, [], None, None, keep_empty_rows))
    return (opener(model).features for opener in reader._openers())


def _topics(message: str) -> set[object]:
    """What a warning says of each column that it names, without its counts and examples."""
    topics: set[object] = set()
    for sentence in re.sub(r"\(.*?\)| and [\d,]+ more", "", message).split(". "):
        words = frozenset(word.rstrip("s") for word in re.findall(r"[a-z]+", re.sub("'.*?'", "", sentence)))
        topics |= {(words, name) for name in re.findall("'.*?'", sentence) or [""]}
    return topics


def _check_intervals(model: FittedModel, coverage: float) -> None:
    if task := model.target.order_task:
        raise SettingError(f"--interval is for regression, but this is a {task} model.")
    if model.target.classes is not None:
        raise SettingError(
            "--interval is for regression, but the model predicts classes; see its probabilities."
        )
    n_errors = 0 if model.intervals is None else len(model.intervals.errors)
    if (n_errors + 1) * (1 - coverage) / 2 + 1e-9 < 1:
        raise SapwoodError(
            f"The model kept {n_errors:,} held-out errors, too few for --interval {coverage}; "
            "ask for less, or train it on more rows and without --no-score."
        )


def _needed(file: ParquetFile, model: FittedModel, request: PredictOptions) -> list[str]:
    """Columns that are matched by position are all needed."""
    names = header_of(file.name, file.types, request.options)
    try:
        features = list(names.matches_for(model).values())
    except SapwoodError as error:
        raise type(error)(f"In {file.name}: {error}") from None
    needed = {*features, *names.column_names(request.keep)}
    return [name for name in file.types if name in needed or not (features and model.schema.named)]


def _open_chunk(chunk: Chunk, columns: list[str], request: PredictOptions, model: FittedModel) -> _Block:
    source = typed_source(chunk.name, chunk.read(columns), chunk.start)
    return _block_of(InputFile(source, request.options, model), model, request)


def _opened(block: _Block, model: FittedModel) -> _Block:
    return block


def _block_of(table: InputFile, model: FittedModel, request: PredictOptions) -> _Block:
    kept = [table.as_written(name, has_types(request.out)) for name in table.column_names(request.keep)]
    name, rows = table.source.name, table.source.row_numbers
    place = f"rows {rows[0]:,} to {rows[-1]:,} of {name}" if len(rows) else name
    return _Block(place, table.features_for(model), kept)


def _predict_block(
    request: PredictOptions, n_jobs: int | None, opener: _Opener, model: FittedModel
) -> _PredictedBlock:
    with _recording, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        place, features, kept = opener(model)
        columns = _predicted(model, features, request.coverage, n_jobs)
        if request.explains:
            from sapwood.workflow.reason_columns import reason_columns  # loads Numba

            columns += reason_columns(model, features, request.n_reasons, n_jobs)
    if clashes := {cells.name for cells in kept} & {cells.name for cells in columns}:
        raise SettingError(
            f"--keep cannot copy {listed(sorted(clashes))}, since the output has a column of that name."
        )
    return _PredictedBlock(
        place, pl.DataFrame([*kept, *columns]), [str(warning.message) for warning in caught]
    )


def _predicted(
    model: FittedModel, X: pl.DataFrame, coverage: float | None, n_jobs: int | None
) -> list[pl.Series]:
    classes = model.target.classes
    if classes is None:
        bounds = () if coverage is None else model.predict_interval(X, coverage, n_jobs).T
        return list(map(pl.Series, ("prediction", "lower", "upper"), (model.predict(X, n_jobs), *bounds)))
    scores, labels = model.scores(X, n_jobs), pl.Series(classes.tolist())
    chosen, probabilities = model.labels_from(scores), model.probabilities_from(scores)
    prediction = pl.Series("prediction", chosen.tolist() if chosen.dtype == object else chosen, labels.dtype)
    names = (f"probability_{label}" for label in labels.cast(pl.String))
    return [prediction, *map(pl.Series, names, probabilities.T)]
