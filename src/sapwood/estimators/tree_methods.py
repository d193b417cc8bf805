"""The methods of every estimator whose model is made of trees."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import is_classifier

from sapwood.estimators.base import Estimator
from sapwood.estimators.parameters.checks import flag
from sapwood.explain.explanation import Explanation, explain
from sapwood.export.sql.query import dialect_named, to_sql
from sapwood.model.checks import require
from sapwood.model.file.store import Saved
from sapwood.runtime.atomic import write_file

if TYPE_CHECKING:
    import polars as pl


class TreeEstimator(Estimator):
    """Where its model is a blend with networks, or has external members, what needs trees says so."""

    @property
    def n_outputs_(self) -> int:
        return len(self.model_.targets)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of the total gain, with derived features counted for their source."""
        gains = self.schema_.by_column(self.model_.ensemble.gains(len(self.schema_.features)))
        return np.asarray(gains / (gains.sum() or 1))

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        """Predict the target of a single row, with low latency.

        Parameters
        ----------
        row : dict
            Column names and their values.

        Returns
        -------
        object
            A class label or a number.
        """
        return self.model_.predict_one(row)

    def explain(
        self, X: Any, *, interactions: bool = False, offset: Any = None, exposure: Any = None
    ) -> Explanation:
        """Compute each column's exact SHAP value for each row's raw score.

        Derived features are credited to the columns that they come from.

        Parameters
        ----------
        X : table
            Rows with the columns seen in `fit`.
        interactions : bool, default=False
            Whether to compute SHAP interaction values too, for every pair of columns.
        offset, exposure : array-like, float, str or None, default=None
            As in `predict`.

        Returns
        -------
        Explanation
            Has `values`, `base_value`, `columns`, `to_frame()`, `top(k)`, `plot()` and more.
        """
        interactions = flag("interactions", interactions)
        return explain(
            self.model_, X, self.n_jobs, interactions=interactions, offset=offset, exposure=exposure
        )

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

        return node_table(self.model_)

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
            self.model_,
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

        write_file(path, to_onnx(self.model_, interval))

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        estimator = super()._from_saved(saved)
        if saved.model is None:
            raise ValueError("it has no trees")
        require(
            (saved.model.target.classes is not None) == is_classifier(estimator),
            "its target is of the wrong kind",
        )
        estimator.model_ = saved.model
        return estimator
