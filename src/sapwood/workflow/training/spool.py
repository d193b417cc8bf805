"""Converting any files to Parquet, which streaming can read many times, a chunk at a time."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from sapwood.files.cells.columns import Expected
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.files.formats.columnar import ColumnarFile, column_names, is_columnar, mixed_formats_error
from sapwood.files.paths import short_names
from sapwood.files.source import ReadOptions
from sapwood.files.writing import write_scratch_parquet
from sapwood.runtime import progress
from sapwood.workflow.tables import blocks_of, header_of
from sapwood.workflow.targets import markers_in
from sapwood.workflow.training.columns import ColumnOptions
from sapwood.workflow.training.ignored import possible_entities, possible_entities_in, read_ignored


@dataclass(frozen=True)
class Spooled:
    """`columns` are all of the table's, though `files` may lack those that are ignored."""

    files: list[ColumnarFile]
    columns: list[str]
    column_options: ColumnOptions
    formats: ColumnFormats
    target_markers: set[str]  # the cells that were read as a missing target
    ignored: list[str]  # those that may name entities

    @property
    def markers(self) -> list[str] | None:
        return self.formats.missing


def spool(paths: list[Path], options: ReadOptions, column_options: ColumnOptions, folder: Path) -> Spooled:
    """Parquet files as they are; any others typed a block at a time, and copied into `folder`."""
    kinds = {is_columnar(path): path.name for path in paths}
    if len(kinds) > 1:
        raise mixed_formats_error(kinds[True], kinds[False])
    if False in kinds:
        return _spool_text(paths, options, column_options, folder)
    files = list(map(ColumnarFile.at, paths, short_names(paths)))
    columns = column_names(files)
    names = header_of(files[0].name, columns, options)
    formats, column_options = names.reader.formats, column_options.as_named_in(names)
    ignored = possible_entities_in(
        next((own for own in files if own.n_rows), files[0]), column_options, options
    )
    return Spooled(files, columns, column_options, formats, set(formats.missing or ()), ignored)


def _spool_text(
    paths: list[Path], options: ReadOptions, column_options: ColumnOptions, folder: Path
) -> Spooled:
    files: list[ColumnarFile] = []
    formats, columns, texts, markers = ColumnFormats(), dict[str, None](), set[str](), set[str]()
    searched: list[str] = []
    for path, name in zip(paths, short_names(paths), strict=True):
        for number, block in enumerate(blocks_of(path, options, None, formats)):
            source = block.source
            columns |= dict.fromkeys(source.frame.columns)
            ignored = block.column_names(column_options.ignore, if_present=True)
            here = replace(column_options, ignore=ignored).as_named_in(block)
            # Text stays text, even where one block of it holds only digits.
            typed = [
                block.read(own, Expected("string")) if own in texts else here.read(block, own)
                for own in filter(here.needs, source.frame.columns)
            ]
            texts |= {cells.name for cells in typed if cells.dtype == pl.String and cells.count()}
            markers |= markers_in(block, next(cells for cells in typed if cells.name == here.target))
            if not any(file.n_rows for file in files):
                searched = possible_entities(source, here, options)
            typed += read_ignored(block, [own for own in searched if not here.needs(own)])
            copy = folder / f"{len(files)}.parquet"
            write_scratch_parquet(pl.DataFrame(typed), copy)
            place = f"{name} from row {source.row_numbers[0]:,}" if number and source.frame.height else name
            files.append(ColumnarFile.at(copy, place))
            progress.report("Blocks of text read", len(files))
    names = header_of(paths[0].name, columns, options)
    return Spooled(files, list(columns), column_options.as_named_in(names), formats, markers, searched)
