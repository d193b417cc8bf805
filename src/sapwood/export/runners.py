"""Running an export in the program that it was written for."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sapwood.export.parts import require_package
from sapwood.export.sql.query import DIALECTS
from sapwood.runtime.errors import ExportError, SettingError

TABLE = "sapwood_check"
_ROWS_PER_BATCH = 4096
_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}

Rows = list[tuple[Any, ...]]


def run_duckdb(sql: str, frame: pl.DataFrame) -> Rows:
    """The result of a query on `TABLE`, in a database of its own."""
    require_package("duckdb", "This check", "duckdb")
    import duckdb

    _refuse_nanoseconds("DuckDB", frame.select(pl.selectors.duration()))
    cells, columns = {}, []
    for position, series in enumerate(frame):
        name, is_duration = f"c{position}", series.dtype == pl.Duration
        cells[name] = series.alias(name).dt.total_microseconds() if is_duration else series
        value = f"to_microseconds({name})" if is_duration else name
        columns.append(f"{value} AS {DIALECTS['duckdb'].identifier(series.name)}")
    with tempfile.TemporaryDirectory() as folder, _reporting("DuckDB", duckdb.Error):
        path = Path(folder, "rows.parquet")
        pl.DataFrame(cells).write_parquet(path)
        with duckdb.connect(
            config={"temp_directory": folder, "autoinstall_known_extensions": False}
        ) as database:
            database.execute("SET enable_progress_bar = false")
            database.execute(
                f"CREATE TABLE {TABLE} AS SELECT {', '.join(columns)} FROM read_parquet(?)", [str(path)]
            )
            return database.execute(sql).fetchall()


def run_sqlite(sql: str, frame: pl.DataFrame) -> Rows:
    """The result of a query on `TABLE`, in a database in memory."""
    cells = [
        _seconds(series.alias("cells")).alias(series.name)
        if series.dtype == pl.Duration
        else series.alias("cells").dt.to_string("iso").alias(series.name)
        if series.dtype == pl.Datetime
        else series
        for series in frame
    ]
    names = ", ".join(map(DIALECTS["sqlite"].identifier, frame.columns))
    with _reporting("SQLite", sqlite3.Error, OverflowError), closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE {TABLE} ({names})")
        database.executemany(
            f"INSERT INTO {TABLE} VALUES ({', '.join('?' * frame.width)})", pl.DataFrame(cells).iter_rows()
        )
        return [row for row in database.execute(sql)]  # noqa: C416 (unlike fetchall, a loop hears Ctrl-C)


def run_postgresql(sql: str, frame: pl.DataFrame, server: str) -> Rows:
    """The result of a query on a temporary `TABLE`, in a transaction that is rolled back."""
    require_package("psycopg", "This check", "'psycopg[binary]'")
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    try:
        address = conninfo_to_dict(server)
    except psycopg.Error:
        address = {}  # its message could repeat a password
    if not any(address.get(key) for key in ("host", "hostaddr", "service")):
        raise SettingError("The server must be named with its host, as in postgresql://user@host/database.")
    _refuse_nanoseconds("PostgreSQL", frame.select(pl.selectors.duration() | pl.selectors.datetime()))
    columns = ", ".join(
        f"{DIALECTS['postgresql'].identifier(s.name)} {_postgresql_type(s.dtype)}" for s in frame
    )
    with _reporting("PostgreSQL", psycopg.Error), closing(psycopg.connect(server)) as database:
        database.execute(f"CREATE TEMPORARY TABLE {TABLE} ({columns})")
        with database.cursor().copy(f"COPY pg_temp.{TABLE} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return database.execute(sql).fetchall()


def run_spark(sql: str, frame: pl.DataFrame) -> Rows:
    """The result of a query on `TABLE`, in a Spark on this machine."""
    require_package("pyspark", "This check", "pyspark")
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    _refuse_nanoseconds("Spark", frame.select(pl.selectors.duration() | pl.selectors.datetime()))
    cells, columns = {}, []
    for position, series in enumerate(frame):
        name = value = f"c{position}"
        cells[name] = series.alias(name)
        if series.dtype == pl.Duration:
            cells[name], value = cells[name].dt.total_microseconds(), f"INTERVAL '0.000001' SECOND * {name}"
        elif series.dtype == pl.Datetime:
            cells[name] = cells[name].dt.cast_time_unit("us")
        elif series.dtype == pl.Int128:
            cells[name] = cells[name].cast(pl.Decimal(38, 0))
        columns.append(f"{value} AS {DIALECTS['spark'].identifier(series.name)}")
    with tempfile.TemporaryDirectory() as folder, _reporting("Spark", PySparkException, Py4JError):
        path, session = Path(folder, "rows.parquet"), local_spark()
        pl.DataFrame(cells).write_parquet(path, row_group_size=frame.height)  # one group keeps the order
        session.read.parquet(path.as_uri()).selectExpr(*columns).createOrReplaceTempView(TABLE)
        return [tuple(row) for row in session.sql(sql).collect()]


def local_spark() -> Any:
    """This process's Spark session: one thread, reachable from this machine only."""
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.log.level": "ERROR",
        "spark.sql.warehouse.dir": tempfile.gettempdir(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def run_onnx(content: bytes, frame: pl.DataFrame) -> list[np.ndarray]:
    """The graph's outputs."""
    require_package("onnxruntime", "This check", '".[onnx]" in a clone of Sapwood')
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    inputs = {series.name: _onnx_input(series.alias("cells")) for series in frame}
    batches = [
        session.run(None, {name: values[start : start + _ROWS_PER_BATCH] for name, values in inputs.items()})
        for start in range(0, frame.height, _ROWS_PER_BATCH)
    ]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def _onnx_input(series: pl.Series) -> np.ndarray:
    if series.dtype == pl.String:
        return series.fill_null("").to_numpy()
    return (_seconds(series) if series.dtype.is_temporal() else series.cast(pl.Float64)).to_numpy()


def _seconds(series: pl.Series) -> pl.Series:
    per_second = _SECOND[series.dtype.time_unit]  # type: ignore[attr-defined]
    whole, fraction = np.divmod(series.to_physical().fill_null(0).to_numpy(), per_second)
    return pl.Series(series.name, whole + fraction / per_second).set(series.is_null(), None)


def _postgresql_type(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype.is_integer():
        return "numeric" if dtype in (pl.UInt64, pl.Int128) else "bigint"
    return {"Duration": "interval", "Boolean": "boolean", "String": "text"}.get(
        type(dtype).__name__, "float8"
    )


def _refuse_nanoseconds(database: str, times: pl.DataFrame) -> None:
    for series in times:
        if getattr(series.dtype, "time_unit", None) == "ns" and (series.cast(pl.Int64) % 1000 != 0).any():
            raise ExportError(f"{database} cannot hold the nanoseconds in column {series.name!r}.")


@contextmanager
def _reporting(database: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise ExportError(
            f"{database} could not run the check: {str(error).strip().splitlines()[0][:300]}"
        ) from error
