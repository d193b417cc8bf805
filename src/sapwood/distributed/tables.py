"""Parquet files and Dask DataFrames as tables in parts."""

import os
from collections.abc import Sequence
from typing import Any

import dask
import polars as pl

from sapwood.data.parts import Executor, Parts
from sapwood.distributed.cluster import Cluster
from sapwood.files.formats.columnar import Chunk, ColumnarFile, chunks_of, column_names
from sapwood.files.paths import files_in, short_names
from sapwood.runtime.errors import DataError


class ParquetTable:
    def __init__(self, location: Any) -> None:
        paths = files_in(location)
        self._files = list(map(ColumnarFile.at, paths, short_names(paths)))
        self.columns = column_names(self._files)

    def chunks(self, columns: Sequence[str]) -> list[Chunk]:
        return chunks_of(self._files, columns)

    def parts(self, columns: Sequence[str], executor: Executor) -> Parts:
        chunks = self.chunks(columns)
        return Parts(chunks, [chunk.name for chunk in chunks], executor)

    def whole(self, columns: Sequence[str], cluster: Cluster) -> Any:
        return pl.concat([chunk.read(columns) for chunk in self.chunks(columns)])


class FrameTable:
    def __init__(self, frame: Any) -> None:
        if not all(isinstance(name, str) for name in frame.columns):
            raise DataError(
                "The columns of the Dask DataFrame must be named by strings; use rename(columns=str)."
            )
        self._frame, self.columns = frame, list(frame.columns)

    def parts(self, columns: Sequence[str], executor: Executor) -> Parts:
        # Once for all passes: asked for fewer columns, Dask may join partitions, which would renumber them.
        partitions = self._frame[list(columns)].to_delayed()
        names = [f"partition {number}" for number in range(len(partitions))]
        return Parts([dask.delayed(_FramePart)(own) for own in partitions], names, executor)

    def whole(self, columns: Sequence[str], cluster: Cluster) -> Any:
        return cluster.result(cluster.client.compute(self._frame[list(columns)]))


class _FramePart:
    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def read(self, columns: Sequence[str]) -> Any:
        return self._frame[list(columns)]

    def __sizeof__(self) -> int:  # Dask spills to disk by this
        return int(self._frame.memory_usage(deep=True).sum())


def is_dask_frame(data: Any) -> bool:
    return dask.is_dask_collection(data) and hasattr(data, "columns")


def table_of(data: Any) -> ParquetTable | FrameTable:
    if is_dask_frame(data):
        return FrameTable(data)
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise DataError(
            f"data must be Parquet paths or a Dask DataFrame, not a {type(data).__name__}; "
            "a table that is in memory goes to the model's own fit and predict."
        )
    return ParquetTable(items)
