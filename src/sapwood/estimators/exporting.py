"""The tree estimators' methods that export."""

import os
from collections.abc import Iterable

from sapwood.export.sql.query import dialect_named, to_sql
from sapwood.model.predictor import Model
from sapwood.runtime.atomic import replacing


class Exportable:
    """A tree model as SQL or ONNX."""

    @property
    def _trees(self) -> Model:
        raise NotImplementedError

    def to_sql(
        self,
        table: str = "t",
        dialect: str = "duckdb",
        *,
        schema: str | None = None,
        keep: str | Iterable[str] = (),
        probabilities: bool = True,
    ) -> str:
        """A SELECT, with no semicolon, that gives a `prediction` for each row of a table of raw columns.

        Parameters
        ----------
        table, schema : str
            The names of the table or view, and of the schema that holds it. They are quoted as given.
        dialect : {"duckdb", "sqlite", "postgresql"}
            The database that is to run the query.
        keep : str or list of str
            Columns of the table to copy before the prediction, such as a key.
        probabilities : bool
            For a classifier: whether to add a column `probability_CLASS` for each class.

        Raises
        ------
        ExportError
            The model needs something that the database cannot hold exactly.
        """
        kept = [keep] if isinstance(keep, str) else list(keep)
        return to_sql(
            self._trees, table, dialect_named(dialect), schema=schema, keep=kept, probabilities=probabilities
        )

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file with an input of shape [N] for each column in use, under the column's name.

        Text goes in as strings, with "" for missing. All else goes in as doubles, with NaN for missing and
        dates as seconds since 1970. The outputs are `prediction` and, for a classifier, `probabilities`.

        Raises
        ------
        ExportError
            The model needs something that ONNX cannot hold exactly.
        """
        from sapwood.export.onnx.model import to_onnx

        content = to_onnx(self._trees)
        with replacing(path) as scratch:
            scratch.write_bytes(content)
