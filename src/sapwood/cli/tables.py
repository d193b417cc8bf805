"""From a file to the columns that a command needs."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from sapwood.cli.arguments import FileFlags
from sapwood.model.predictor import Model
from sapwood.runtime.errors import DataError, counted
from sapwood.table.files.columns import ColumnReader, Expected
from sapwood.table.files.reading import match_column, open_table, require_column
from sapwood.table.files.source import ReadOptions, Source
from sapwood.table.files.spelling import Spellings
from sapwood.table.files.text import CELLS


class InputFile:
    """One opened file. Only the columns asked for are typed, so a fault in another one stops nothing."""

    def __init__(self, path: Path, flags: FileFlags, model: Model | None = None) -> None:
        options = ReadOptions(
            sheet=flags.sheet,
            header=not flags.no_header,
            header_row=flags.header_row,
            separator="\t" if flags.separator in ("tab", r"\t") else flags.separator,
            decimal=flags.decimal,
            date_format=flags.date_format,
            missing=flags.missing,
        )
        self.source = open_table(path, options)
        if model is not None and flags.no_header and not self.source.strings_are_final:
            self.source = _named_by_position(self.source, model)
        remembered = Spellings.from_notes(model.notes.get("spellings", {})) if model else None
        self.reader = ColumnReader(self.source, options, remembered)

    def column_name(self, wanted: str) -> str:
        return require_column(self.source, wanted)

    def column_names(self, wanted: Iterable[str] | None) -> list[str]:
        """The columns in a repeated flag. Commas separate names, unless a column is named with them."""
        names: list[str] = []
        for item in wanted or ():
            parts = [item] if match_column(self.source, item) else filter(None, item.split(","))
            names += map(self.column_name, parts)
        return list(dict.fromkeys(names))

    def features_for(self, model: Model) -> pl.DataFrame:
        """The model's columns under the model's names, each read as it was in training."""
        columns = [model.schema.columns[index] for index in model.schema.used]
        taken = {column.name for column in model.schema.columns} | {model.target.name or ""}
        found = {column.name: match_column(self.source, column.name, taken) for column in columns}
        if not model.schema.named and None in found.values():
            positions = model.schema.positions_in(None, self.source.frame.width)
            names = self.source.frame.columns
            found = {model.schema.columns[index].name: names[at] for index, at in positions.items()}
        absent = [name for name, match in found.items() if match is None]
        if absent:
            raise model.schema.absent_error(absent, self.source.frame.columns)

        typed = []
        for column in columns:
            expected = Expected(column.dtype, column.categories, column.name)
            typed.append(self.reader.read(found[column.name] or "", expected).alias(column.name))
        # With every column set aside, the rows must still be counted.
        return pl.DataFrame(typed) if typed else self.source.frame

    def as_categories(self, name: str) -> pl.Series:
        """A column as labels: whole numbers stay numbers, and anything else is kept as it is written."""
        cells = self.source.frame[name]
        if isinstance(cells.dtype, pl.Date | pl.Datetime | pl.Time):
            return cells.cast(pl.String)
        if cells.dtype != pl.String or self.source.strings_are_final:
            return cells
        text = self.reader.read(name, Expected("string")).alias(CELLS)
        is_whole = text.str.contains(r"^-?(0|[1-9][0-9]{0,17})(\.0)?$").all()
        return (text.str.strip_suffix(".0").cast(pl.Int64) if is_whole else text).alias(name)

    def as_written(self, name: str, typed_output: bool) -> pl.Series:
        """A column to carry along. For a format with types, it gets one where that loses nothing."""
        cells = self.source.frame[name].alias(CELLS)
        if typed_output and cells.dtype == pl.String and cells.count() and not self.source.strings_are_final:
            whole, fractions = cells.cast(pl.Int64, strict=False), cells.cast(pl.Float64, strict=False)
            for typed in (whole, fractions, cells.str.to_date("%Y-%m-%d", strict=False)):
                written = typed.cast(pl.String)
                if (written.eq_missing(cells) | written.eq_missing(cells + ".0")).all():
                    return typed.alias(name)
        return cells.alias(name)


def _named_by_position(source: Source, model: Model) -> Source:
    """A file with no header has the training file's columns in their order, with or without the target."""
    features = [column.name for column in model.schema.columns]
    everything = model.notes.get("file_columns", features)
    layouts = (everything, [name for name in everything if name != model.target.name], features)
    for names in layouts:
        if len(names) == source.frame.width:
            return replace(
                source, frame=source.frame.rename(dict(zip(source.frame.columns, names, strict=True)))
            )
    raise DataError(
        f"{source.name} has {counted(source.frame.width, 'column')} and no header to match them by, "
        f"but the model was trained on a table of {len(everything):,}."
    )
