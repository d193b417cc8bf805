"""Predicting lazily, a partition at a time."""

import functools
import itertools
from typing import Any

import dask
import pandas as pd
import polars as pl

from sapwood.distributed.tables import ParquetTable, table_of
from sapwood.files.formats.columnar import Chunk
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SettingError


def predict(model: Any, data: Any) -> Any:
    """Predict the target of each row on a Dask cluster, lazily.

    Parameters
    ----------
    model : estimator
        A fitted Sapwood model with one target.
    data : str, path, list of paths or Dask DataFrame
        Parquet files, as a path, a folder or a glob, or a Dask DataFrame.

    Returns
    -------
    Dask Series
        Named `prediction`, with the DataFrame's index and partitions. For files, rows are numbered from 0.
    """
    return _lazily(_labels, _fitted(model), data)


def predict_proba(model: Any, data: Any) -> Any:
    """Predict class probabilities on a Dask cluster, lazily.

    Parameters
    ----------
    model : estimator
        A fitted Sapwood classifier with one target.
    data : str, path, list of paths or Dask DataFrame
        Parquet files, as a path, a folder or a glob, or a Dask DataFrame.

    Returns
    -------
    Dask DataFrame
        A column `probability_CLASS` for each class, indexed as by `predict`.
    """
    fitted = _fitted(model)
    if fitted.target.classes is None:
        raise SettingError("The model predicts numbers, so it has no class probabilities.")
    return _lazily(_probabilities, fitted, data)


def _fitted(model: Any) -> FittedModel:
    fitted = getattr(model, "model_", None)
    if not (isinstance(fitted, FittedModel) and fitted.scorer.is_savable and len(fitted.targets) == 1):
        raise SettingError("Predicting on a cluster needs a fitted Sapwood model with one target.")
    return fitted


def _lazily(answer: Any, model: FittedModel, data: Any) -> Any:
    import dask.dataframe as dd  # slow to import, and workers that only train need none of it

    table, schema = table_of(data), model.schema
    positions = schema.positions_in(table.columns, len(table.columns)).values()
    columns = [table.columns[at] for at in positions] if schema.named and positions else table.columns
    shared = dask.delayed(model, traverse=False)  # one key, so that a worker gets it once
    if not isinstance(table, ParquetTable):
        frame = data[columns]
        meta = answer(None, model, frame._meta.index)
        if tuple(map(int, dask.__version__.split(".")[:2])) < (2025, 6):
            # Earlier releases may not compute a delayed argument, so each task carries the model.
            return frame.map_partitions(functools.partial(_of_partition, answer, model=model), meta=meta)
        return frame.map_partitions(functools.partial(_of_partition, answer), shared, meta=meta)
    chunks = table.chunks(columns)
    starts = itertools.accumulate((chunk.n_rows for chunk in chunks), initial=0)
    jobs = [functools.partial(_of_chunk, answer, *own, columns) for own in zip(chunks, starts, strict=False)]
    return dd.from_delayed(
        [dask.delayed(job)(shared) for job in jobs], meta=answer(None, model, pd.RangeIndex(0))
    )


def _of_partition(answer: Any, frame: Any, model: FittedModel) -> Any:
    return answer(frame, model, frame.index)


def _of_chunk(answer: Any, chunk: Chunk, start: int, columns: list[str], model: FittedModel) -> Any:
    return answer(chunk.read(columns), model, pd.RangeIndex(start, start + chunk.n_rows))


def _labels(rows: Any, model: FittedModel, index: Any) -> Any:
    kinds = pd.Series([0.0] if model.target.classes is None else model.target.classes)
    return pd.Series(model.predict(rows, 1) if len(index) else [], index, kinds.dtype, "prediction")


def _probabilities(rows: Any, model: FittedModel, index: Any) -> Any:
    assert model.target.classes is not None
    names = [f"probability_{label}" for label in pl.Series(model.target.classes.tolist()).cast(pl.String)]
    return pd.DataFrame(model.predict_proba(rows, 1) if len(index) else None, index, names, float)
