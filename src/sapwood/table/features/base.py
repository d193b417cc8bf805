"""What an operation must give, and the terms in which it describes itself to single rows and to exports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.features.calendar import PartName
    from sapwood.table.schema import Feature, Kind, Schema


class Operation(ABC):
    """One way to make a feature. Its three forms give the same bits, and are missing on the same rows."""

    kinds: ClassVar[tuple[Kind, ...]]
    """The kinds of column that it reads."""

    fields: ClassVar[tuple[str, ...]] = ()
    """Which of a feature's `other`, `further`, `signs`, `table` and `index` it uses."""

    @abstractmethod
    def name(self, feature: Feature, schema: Schema) -> str:
        """The feature in the user's words."""

    @abstractmethod
    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        """Its values on some rows, NaN where missing, in any type that converts to float64."""

    @abstractmethod
    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        """How to get it from a single row. This is asked once for a schema, not for each row."""

    @abstractmethod
    def exported(self, feature: Feature, exporter: Exporter) -> str:
        """Its name in a SQL query or an ONNX graph."""

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        """Whether the `fields` of a feature from a file are there, and suit its columns."""
        return True

    def fault(self, feature: Feature, schema: Schema) -> str | None:
        """What is wrong with a feature from a file, if anything."""
        columns = [schema.columns[at] for at in feature.columns if 0 <= at < len(schema.columns)]
        if sum(column.set_aside is None for column in columns) < len(feature.columns):
            return "a feature has no column"
        if any(column.kind not in self.kinds for column in columns):
            return f"a {feature.operation!r} feature has the wrong kind of column"
        if not (feature.given_fields <= set(self.fields) and self.is_complete(feature, schema)):
            return f"a {feature.operation!r} feature does not match its column"
        return None


@dataclass(frozen=True)
class Cell:
    """A number read from a row's cell: its value or, of the several that a date or a text gives, a `line`."""

    column: int
    line: int = 0


@dataclass(frozen=True, eq=False)
class Entry:
    """The entry for a row's category, in a table that ends with those for missing and unseen."""

    column: int
    table: np.ndarray


@dataclass(frozen=True, init=False)
class Computed:
    """A function of some floats. It can raise a ValueError to leave the row to the batch form."""

    function: Callable[..., float]
    operands: tuple[RowForm, ...]

    def __init__(self, function: Callable[..., float], *operands: RowForm) -> None:
        object.__setattr__(self, "function", function)
        object.__setattr__(self, "operands", operands)


RowForm = Cell | Entry | Computed
"""A description and not a function, so that `RowEncoder` can fetch all of a row's cells in a few calls."""


class Exporter(Protocol):
    """What both exports can do. Results are doubles, known by name, and `noun` starts a new name in SQL."""

    def value(self, column: int) -> str:
        """The value of a column of numbers, dates or durations."""

    def entry(self, noun: str, column: int, table: np.ndarray) -> str:
        """As `Entry`."""

    def key_entry(self, noun: str, columns: tuple[int, ...], key: int, table: np.ndarray) -> str:
        """The entry for a row's combination of these columns, in one of the schema's keys."""

    def calendar_part(self, column: int, part: PartName) -> str:
        """A part of a date, on the clock of its column's zone."""

    def text(self, column: int) -> ExportedText:
        """A column of free text; an ExportError where the export cannot read one."""

    def unless_zero(self, operand: str) -> str:
        """The operand, but missing where it is zero."""

    def apply(self, noun: str, *operands: str, sql: str, onnx: str) -> str:
        """A formula, as SQL for every dialect with a `{}` for each operand, and as an ONNX operator."""


class ExportedText(Protocol):
    """The lines of `TextModel.features_of`, missing where the text is."""

    def length(self) -> str: ...

    def score(self, index: int) -> str: ...

    def has_keyword(self, index: int) -> str: ...
