"""The role of each column of a table of series, as the user or a saved forecaster names them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sapwood.files.cells.columns import Expected
from sapwood.files.reading import match_column
from sapwood.runtime.errors import SettingError
from sapwood.table.index_names import index_positions
from sapwood.workflow.frontend import option
from sapwood.workflow.tables import InputFile

if TYPE_CHECKING:
    from sapwood.forecast.fitted import FittedForecast


@dataclass(frozen=True)
class SeriesColumns:
    """`past` are the columns without a role. `expected` is what any saved model knows of each."""

    target: str
    time: str
    series: Sequence[str]
    known: Sequence[str]
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    past: Sequence[str] = ()
    expected: Mapping[str, Expected] = field(default_factory=dict)
    is_saved: bool = False

    @classmethod
    def of(cls, fitted: "FittedForecast") -> "SeriesColumns":
        layout, used = fitted.layout, [fitted.schema.columns[index] for index in fitted.schema.used]
        expected = {
            column.name: Expected(column.dtype, column.categories, column.name, column.zone)
            for column in used
        }
        past = [name for name in expected if name not in layout.known]
        for column, levels in zip(layout.series, fitted.history.levels, strict=True):
            if not column.are_dates:
                expected[column.name] = Expected("string", set(map(str, levels.tolist())))
        roles = layout.target, layout.time.name, layout.series_names, layout.known
        return cls(*roles, past=past, expected=expected, is_saved=True)

    def as_found_in(self, table: InputFile) -> "SeriesColumns":
        """The user's names as the table spells them. A saved model keeps its own."""
        if self.is_saved:
            return self
        target, time = table.column_name(self.target), table.column_name(self.time)
        series, known, ignore = map(table.column_names, (self.series, self.known, self.ignore))
        uses = {"target": [target], "time": [time], "series": series, "known": known, "ignore": ignore}
        roles: dict[str, str] = {}
        for role, names in uses.items():
            for name in names:
                if name in roles:
                    raise SettingError(
                        f"Column {name!r} cannot be in both {option(roles[name])} and {option(role)}."
                    )
                roles[name] = role
        names = table.source.frame.columns
        unused = {*roles, *(names[at] for at in index_positions(names))}
        past = [name for name in names if name not in unused]
        categorical = table.column_names(self.categorical)
        return replace(
            self, target=target, time=time, series=series, known=known, categorical=categorical, past=past
        )

    def matches_in(self, table: InputFile) -> dict[str, str]:
        """The table's name for each column. A saved model may be given only the future, with no target."""
        of_history = [self.target, *self.past]
        is_future = self.is_saved and match_column(table.source, self.target) is None
        names = [*self.series, self.time, *self.known, *(() if is_future else of_history)]
        return {name: table.column_name(name) for name in names}
