"""From files or a frame to the typed columns that training or a model needs."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import polars as pl

from sapwood.files.cells.categories import in_own_spelling
from sapwood.files.cells.columns import ColumnReader, Expected
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.cells.text import CELLS, restored
from sapwood.files.joining import join_sources
from sapwood.files.migration import migrate
from sapwood.files.paths import files_in, short_names
from sapwood.files.reading import BLOCK_BYTES, match_column, open_in_blocks, open_table, require_column
from sapwood.files.source import FileTable, ReadOptions, typed_source
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.records import from_note, to_note
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, counted, listed, suggestion
from sapwood.table.frames import is_records
from sapwood.workflow.converted_categories import categories_among
from sapwood.workflow.frames import as_polars
from sapwood.workflow.memory import check_table_fits, size_of


def read_options(others: Iterable[str] = (), /, *, no_header: bool = False, **given: Any) -> ReadOptions:
    """The flags for reading files, or the keywords of those names. A slip may mean one of the `others`."""
    known = [field.name for field in fields(ReadOptions)]
    for name in given.keys() - known:
        raise TypeError(f"Unexpected keyword argument {name!r}{suggestion(name, [*known, *others])}.")
    if given.get("separator") in ("tab", r"\t"):
        given["separator"] = "\t"
    if (missing := given.get("missing")) is not None:
        given["missing"] = list(map(str, [missing] if isinstance(missing, str | int | float) else missing))
    given.setdefault("header", not no_header)
    return ReadOptions(**given)


def files_of(data: Any) -> list[Path]:
    """The files of a path, a folder, a glob or a list of those; none for a frame."""
    items = data if isinstance(data, list | tuple) else [data]
    return files_in(items) if all(isinstance(item, str | os.PathLike) for item in items) else []


def open_frame(data: Any, options: ReadOptions, model: FittedModel | None = None) -> "InputFile":
    frame, faults = as_polars(data)
    return InputFile(frame_source(data, frame), options, model, faults=faults)


def frame_source(data: Any, frame: pl.DataFrame) -> FileTable:
    """The `frame` that was made of the user's table."""
    source = typed_source("The table", frame)
    return replace(source, keys=lambda: (row.keys() for row in data)) if is_records(data) else source


def open_files(files: list[Path], options: ReadOptions, model: FittedModel | None = None) -> "InputFile":
    """Files as one table in memory."""
    check_table_fits(size_of(files), "Reading this table whole", "take fewer rows")
    _, options = _as_in_training(options, model)
    named = zip(files, short_names(files), strict=True)
    source, faults = join_sources([replace(open_table(file, options), name=name) for file, name in named])
    return InputFile(source, options, model, faults=faults)


def blocks_of(
    file: Path,
    options: ReadOptions,
    model: FittedModel | None,
    remembered: ColumnFormats,
    max_bytes: int = BLOCK_BYTES,
) -> Iterator["InputFile"]:
    """A file a block at a time. `remembered` is updated with the formats of each block that was read."""
    shown = ColumnFormats()
    _, options = _as_in_training(options, model)
    for source in open_in_blocks(file, options, max_bytes):
        block = InputFile(source, options, model, deepcopy(remembered))
        yield block
        shown.check_agrees(block.reader.formats, source.name)
        shown.add(block.reader.formats)
        remembered.add(block.reader.formats)


def header_of(name: str, columns: Iterable[str], options: ReadOptions) -> "InputFile":
    """A table with these columns and no rows, in which to look up names."""
    return InputFile(typed_source(name, pl.DataFrame(schema=list(columns))), options)


def record_file(facts: TrainingFacts, formats: ColumnFormats, columns: list[str]) -> None:
    """What a model keeps of its training file, to read others like it."""
    facts.spellings, facts.file_columns = to_note(formats), columns


def keep_markers(estimator: Any, formats: ColumnFormats) -> None:
    """Have a fitted estimator read as missing, in any table, what `missing` named in its training table."""
    if formats.missing:
        model = estimator.model_
        estimator.model_ = replace(model, schema=model.schema.with_markers(formats.missing))


def formats_of(model: FittedModel | None) -> ColumnFormats:
    return _as_in_training(ReadOptions(), model)[0]


def _as_in_training(options: ReadOptions, model: FittedModel | None) -> tuple[ColumnFormats, ReadOptions]:
    if model is None or not (spellings := model.facts.spellings):
        return ColumnFormats(), options
    formats = from_note(ColumnFormats, deepcopy(spellings))
    if "version" in spellings:
        return formats, options
    return migrate(
        formats, options, model.facts.file_columns or [column.name for column in model.schema.columns]
    )


class InputFile:
    """An opened table. Only the columns asked for are typed, so a fault in another one stops nothing.

    `faults` holds the error for each column that cannot be read.
    """

    def __init__(
        self,
        source: FileTable,
        options: ReadOptions,
        model: FittedModel | None = None,
        remembered: ColumnFormats | None = None,
        faults: Mapping[str, DataError] | None = None,
    ) -> None:
        if model is not None and not options.header and not source.strings_are_final:
            source = _named_by_position(source, model)
        if model is not None and source.keys is not None and model.schema.named:
            source = _with_lacked_keys(source, model)
        self.source, self._options, self._faults = source, options, faults or {}
        formats, options = _as_in_training(options, model)
        self.reader = ColumnReader(source, options, remembered or formats)

    def as_read_by(self, model: FittedModel) -> "InputFile":
        """The same table for another model, without opening it again: it may be a pipe."""
        return InputFile(self.source, self._options, model, faults=self._faults)

    def read(self, name: str, expected: Expected | None = None) -> pl.Series:
        self._check_sound(name)
        return self.reader.read(name, expected)

    def require_rows(self) -> None:
        if self.source.frame.is_empty():
            raise no_rows_error(self.source.name)

    def column_name(self, wanted: str) -> str:
        return require_column(self.source, wanted)

    def column_names(self, wanted: Iterable[str] | None, *, if_present: bool = False) -> list[str]:
        """The columns in a repeated flag. Commas separate names, unless a column is named with them."""
        names: list[str] = []
        for item in wanted or ():
            parts = [item] if match_column(self.source, item) else filter(None, item.split(","))
            names += (
                self.column_name(part) for part in parts if not if_present or match_column(self.source, part)
            )
        return list(dict.fromkeys(names))

    def matches_for(self, model: FittedModel) -> dict[str, str]:
        """This table's name for each column that the model uses."""
        schema, names = model.schema, self.source.frame.columns
        wanted, found = [schema.columns[index].name for index in schema.used], _matches(self.source, model)
        if absent := [name for name in wanted if name not in found]:
            if schema.named:
                error = schema.absent_error(absent, names)
                if found:
                    raise error
                raise DataError(
                    f"{error} The table has {listed(name[:60] for name in names) or 'no columns'}."
                )
            return {
                schema.columns[index].name: names[at]
                for index, at in schema.positions_in(None, len(names)).items()
            }
        return found

    def features_for(self, model: FittedModel) -> pl.DataFrame:
        """The model's columns under the model's names, each read as it was in training."""
        found, typed = self.matches_for(model), []
        for column in (model.schema.columns[index] for index in model.schema.used):
            known: Collection[object] = column.categories
            if model.facts.source and column.dtype == "string" and not self.source.strings_are_final:
                known = categories_among(column, self.source.frame[found[column.name]])
            elif column.hashed:  # any other spelling may be a category of its own
                known = ()
            expected = Expected(column.dtype, known, column.name, column.zone)
            typed.append(self.read(found[column.name], expected).alias(column.name))
        # With every column set aside, the rows must still be counted.
        return pl.DataFrame(typed) if typed else self.source.frame

    def as_stored(self, features: pl.DataFrame, model: FittedModel) -> pl.DataFrame:
        """The result of `features_for` as a database would hold it, with cells such as -999 and `north`."""
        markers, found = self.reader.formats.missing or (), self.matches_for(model)
        if not found:
            return features
        pairs = ((cells, self.source.frame[found[cells.name]]) for cells in features)
        return pl.DataFrame(
            [restored(in_own_spelling(cells, written), written, markers) for cells, written in pairs]
        )

    def as_categories(self, name: str) -> pl.Series:
        """A column as labels: whole numbers stay numbers, and anything else is kept as it is written."""
        cells = self.source.frame[name]
        if cells.dtype != pl.String or self.source.strings_are_final:
            return as_labels(self.read(name))
        text = self.read(name, Expected("string")).alias(CELLS)
        is_whole = text.str.contains(r"^-?(0|[1-9][0-9]{0,17})(\.0)?$").all()
        return (text.str.strip_suffix(".0").cast(pl.Int64) if is_whole else text).alias(name)

    def as_written(self, name: str, typed_output: bool) -> pl.Series:
        """A column to carry along. For a format with types, it gets one where that loses nothing."""
        self._check_sound(name)
        cells = self.source.frame[name]
        return typed_if_lossless(cells) if typed_output and not self.source.strings_are_final else cells

    def _check_sound(self, name: str) -> None:
        if name in self._faults:
            raise self._faults[name]


def typed_if_lossless(column: pl.Series) -> pl.Series:
    """Text as whole numbers, fractions or dates, if that is how those would be written."""
    cells = column.alias(CELLS)
    if cells.dtype == pl.String and cells.count():
        whole, fractions = cells.cast(pl.Int64, strict=False), cells.cast(pl.Float64, strict=False)
        for typed in (whole, fractions, cells.str.to_date("%Y-%m-%d", strict=False)):
            written = typed.cast(pl.String)
            if (written.eq_missing(cells) | written.eq_missing(cells + ".0")).all():
                return typed.alias(column.name)
    return column


def no_rows_error(file: str) -> DataError:
    return DataError(f"{file} has column names but no rows.")


def as_labels(cells: pl.Series) -> pl.Series:
    """Typed cells that are to be categories; dates can be so only as text."""
    return cells.cast(pl.String) if isinstance(cells.dtype, pl.Date | pl.Datetime | pl.Time) else cells


def _matches(source: FileTable, model: FittedModel) -> dict[str, str]:
    """The table's name for each used column that it has."""
    schema = model.schema
    taken = {column.name for column in schema.columns} | {model.target.name or ""}
    wanted = (schema.columns[index].name for index in schema.used)
    return {name: match for name in wanted if (match := match_column(source, name, taken))}


def _with_lacked_keys(source: FileTable, model: FittedModel) -> FileTable:
    """Records under the rule of `Schema.check_keys`, with a blank column for each key that all may lack."""
    assert source.keys is not None
    schema, frame, found = model.schema, source.frame, _matches(source, model)
    absent = [schema.columns[at].name for at in schema.used if schema.columns[at].name not in found]
    if absent or any(frame[name].has_nulls() for name in found.values()):
        in_model = {theirs: ours for ours, theirs in found.items()}
        rows = ([in_model.get(key, key) for key in keys] for keys in dict.fromkeys(map(tuple, source.keys())))
        schema.check_keys(rows, [model.target.name or "", *(model.facts.file_columns or ())])
    blank = pl.repeat(None, len(source.row_numbers), dtype=pl.String, eager=True)
    return replace(source, frame=frame.hstack([blank.alias(name) for name in absent]))


def _named_by_position(source: FileTable, model: FittedModel) -> FileTable:
    """A file with no header has the training file's columns in their order, with or without the target."""
    features = [column.name for column in model.schema.columns]
    everything = model.facts.file_columns or features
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
