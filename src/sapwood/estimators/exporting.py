"""The tree estimators' methods that export."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sapwood.export.sql.query import dialect_named, to_sql
from sapwood.model.fitted import FittedModel
from sapwood.runtime.atomic import write_file

if TYPE_CHECKING:
    import polars as pl


class Exportable:
    """A tree model as a table of nodes, SQL or ONNX."""

    @property
    def _trees(self) -> FittedModel:
        raise NotImplementedError

    def to_frame(self) -> "pl.DataFrame":
        """List every node of every tree.

        Returns
        -------
        polars.DataFrame
            A row a node: `tree`, `output` (the score that the tree adds to), `node`, `depth`, `parent`,
            `left`, `right`, `feature`, `threshold`, `categories`, `missing_left`, `gain`, `rows`, `weight`
            and `value`. A row goes left if its feature is at most `threshold`, or is among `categories`.
            `value` is what a leaf adds to the raw score; a list, where leaves hold several scores.
        """
        from sapwood.export.node_table import node_table

        return node_table(self._trees)

    def to_sql(
        self,
        table: str = "t",
        dialect: str = "duckdb",
        *,
        schema: str | None = None,
        keep: str | Iterable[str] = (),
        probabilities: bool = True,
        interval: float | None = None,
    ) -> str:
        """Export the model as a SQL query over a table of raw columns.

        Parameters
        ----------
        table : str, default="t"
            The name of the table or view. It is quoted as given, but for the dots of a path in Spark,
            BigQuery and Snowflake.
        dialect : "duckdb", "sqlite", "postgresql", "spark", "bigquery" or "snowflake", default="duckdb"
            The database that will run the query.
        schema : str or None, default=None
            The database schema that holds the table. It is quoted as `table` is.
        keep : str or list of str, default=()
            Columns to copy before the prediction, such as a key.
        probabilities : bool, default=True
            For a classifier: whether to add a column `probability_CLASS` for each class.
        interval : float or None, default=None
            For a regressor: add `lower` and `upper`, the bounds from `predict_interval` at this coverage.

        Returns
        -------
        str
            A SELECT, with no semicolon, that gives a `prediction` for each row.

        Raises
        ------
        ExportError
            The model needs something that the database cannot represent exactly, or the query is past
            the database's limits.
        """
        kept = [keep] if isinstance(keep, str) else list(keep)
        return to_sql(
            self._trees,
            table,
            dialect_named(dialect),
            schema=schema,
            keep=kept,
            probabilities=probabilities,
            interval=interval,
        )

    def to_onnx(self, path: str | os.PathLike[str], *, interval: float | None = None) -> None:
        """Export the model as an ONNX file.

        There is one input of shape (n_rows,) for each column in use, under the column's name. Text inputs are
        strings, with "" for missing. All others are doubles, with NaN for missing and dates as seconds since
        1970. The outputs are `prediction` and, for a classifier, `probabilities`.

        Parameters
        ----------
        path : str or path
            The file to write.
        interval : float or None, default=None
            For a regressor: add `lower` and `upper`, the bounds from `predict_interval` at this coverage.

        Raises
        ------
        ExportError
            The model needs something that ONNX cannot represent exactly.
        """
        from sapwood.export.onnx.model import to_onnx

        write_file(path, to_onnx(self._trees, interval))
