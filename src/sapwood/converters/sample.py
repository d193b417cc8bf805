"""The `data` of `convert`: rows like those that the source was trained on."""

import sys
from collections.abc import Mapping
from typing import Any

from sapwood.runtime.errors import DataError, listed
from sapwood.table.columns import Categorical, Level, Times, as_categorical
from sapwood.table.frames import as_table


class Sample:
    """The user's table, both as it was `given` and as Sapwood reads it."""

    def __init__(self, given: Any) -> None:
        self.given, self.table = given, as_table(given)

    @property
    def is_pandas(self) -> bool:
        return isinstance(self.given, getattr(sys.modules.get("pandas"), "DataFrame", ()))

    def positions(self, names: list[str] | None, n_columns: int, underscored: bool = False) -> list[int]:
        """Where the model's columns stand."""
        table = self.table
        if names is None or table.names is None:
            if table.n_columns != n_columns:
                raise DataError(f"The model has {n_columns:,} columns, but data has {table.n_columns:,}.")
            return list(range(n_columns))
        found = {name.replace(" ", "_") if underscored else name: at for at, name in enumerate(table.names)}
        if absent := [name for name in names if name not in found]:
            raise DataError(f"The model needs {listed(absent)}, which data lacks.")
        return [found[name] for name in names]

    def levels(self, position: int) -> list[Level]:
        """A column's distinct values, without its gaps."""
        column = self.table.column(position)
        return [] if isinstance(column, Times) else as_categorical(column).levels

    def declared(self, position: int) -> list[Any] | None:
        """What a pandas category or a polars Enum lists, by code. Unlike `levels`, it may hold empty text."""
        column = self.table.column(position)
        if not isinstance(column, Categorical) or not (column.is_declared or column.order):
            return None
        if isinstance(self.given, Mapping):
            dtype = getattr(list(self.given.values())[position], "dtype", None)
        else:
            dtype = list(self.given.dtypes)[position] if hasattr(self.given, "dtypes") else None
        return dtype.categories.to_list() if hasattr(dtype, "categories") else None  # type: ignore[union-attr]
