"""Opening the table that `train` learns from: held in memory, or streamed."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from sapwood.data.parts import Executor, ThreadExecutor
from sapwood.files.formats.columnar import is_columnar
from sapwood.files.source import ReadOptions
from sapwood.files.writing import write_scratch_parquet
from sapwood.runtime.errors import SettingError
from sapwood.runtime.threads import thread_count
from sapwood.workflow.clusters import ClusterOptions
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.memory import check_bins_fit, check_table_fits, size_of
from sapwood.workflow.models import ModelSpec
from sapwood.workflow.tables import InputFile, open_files
from sapwood.workflow.training.columns import ColumnOptions
from sapwood.workflow.training.spool import spool
from sapwood.workflow.training.training_data import TrainingData, load_training, stream_training

STREAMED_CELLS = 2**24


@contextmanager
def open_training(
    source: list[Path] | InputFile,
    columns: ColumnOptions,
    model: ModelSpec,
    reading: ReadOptions,
    where: ClusterOptions,
    in_folds: bool = False,
) -> Iterator[TrainingData]:
    """Boosting streams large files, and any table on a cluster. Every other model holds its table."""
    files, can = source if isinstance(source, list) else [], model.capabilities
    size = size_of(files)
    with ExitStack() as stack:
        if not (can.streams and (where.is_wanted or size.cells > STREAMED_CELLS)):
            work = f"The model {model.name!r} holds the whole table, which"
            advice = f"pass {option('model', 'boosting')}, which reads the rows a piece at a time"
            check_table_fits(size, work, advice, can.binned_copies)
            table = source if isinstance(source, InputFile) else open_files(files, reading)
            cluster = stack.enter_context(where.connect())
            yield load_training(table, columns, reading, can.reads_sequences, cluster)
            return
        if in_folds:
            work = f"{option('cv')} holds every row to score it, which"
            check_table_fits(size, work, f"leave out {option('cv')} and {option('oof')}")
        if where.scheduler is None:
            n_others = 1 + len(",".join(columns.ignore).split(","))
            check_bins_fit(size.rows, size.cells // max(size.rows, 1) - n_others)
        elif not (files and all(map(is_columnar, files))):
            raise SettingError(
                f"With {option('scheduler')} the workers read the table, so give Parquet files."
            )
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sapwood-")))
        if isinstance(source, InputFile):
            files, needs = [folder / "table.parquet"], columns.as_named_in(source).needs
            typed = [source.read(own.name) if needs(own.name) else own for own in source.source.frame]
            write_scratch_parquet(pl.DataFrame(typed), files[0])
        with frontend.get().step("Reading"):
            spooled = spool(files, reading, columns, folder)
            executor: Executor = ThreadExecutor(thread_count(model.arguments.get("n_jobs")))
            if cluster := stack.enter_context(where.connect()):
                from sapwood.distributed.executor import DaskExecutor

                executor = DaskExecutor(cluster)
            training = stream_training(spooled, executor)
        yield training
