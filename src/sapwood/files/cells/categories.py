"""Matching text cells to a model's categories, and spotting categories that differ only in spelling."""

from collections.abc import Callable, Collection, Sequence

import polars as pl

from sapwood.files.cells.text import blanked, tidied, trimmed
from sapwood.runtime.errors import listed, warn

_MAX_COMPARED = 1000
_MAX_LETTERS = 8  # among more single letters than this, case is likely part of a code


def as_categories(
    name: str, cells: pl.Series, categories: Collection[object], markers: Collection[str]
) -> pl.Series:
    """Cells spelled as the model's categories, even those that look like markers or have outer spaces."""
    if len(cells) <= _MAX_COMPARED and len(categories) <= _MAX_COMPARED:  # a shortcut for wide tables
        distinct = set(cells.to_list()) - {None}
        if distinct.issubset(categories) and all(
            cell.isascii() and cell == cell.strip() != "" for cell in distinct
        ):
            return cells
    known = pl.Series([value for value in categories if isinstance(value, str)], dtype=pl.String)
    tidy = tidied(pl.select(trimmed(pl.lit(known))).to_series())
    is_known = cells.is_in(known.implode()).fill_null(False)  # two categories may be alike once tidied
    text = tidied(cells)
    text = blanked(text, is_known | text.is_in(list(set(markers) - set(tidy))))
    if len(known):
        text = _respelled(name, text, tidy.drop_nulls().unique(), (_bare, _caseless))
    untidy = {new: old for new, old in zip(tidy, known, strict=True) if new and new != old}
    originals = {new: untidy[new] for new in untidy.keys() - set(known)}
    return cells.zip_with(is_known, text.replace(originals) if originals else text)


def in_known_case(name: str, cells: pl.Series, categories: Collection[object]) -> pl.Series:
    """Typed text has lost no zeros to a spreadsheet, so only letter case and width are put right."""
    known = pl.Series([value for value in categories if isinstance(value, str)], dtype=pl.String)
    return _respelled(name, cells, known, (_folded,)) if len(known) else cells


def in_own_spelling(cells: pl.Series, written: pl.Series) -> pl.Series:
    """Undo the matching of `north` to `North`, and nothing else that reading does to text."""
    if cells.dtype != pl.String or not isinstance(written.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells
    written = written.cast(pl.String)
    read, given = (tidied(pl.select(trimmed(pl.lit(text))).to_series()) for text in (cells, written))
    return cells.zip_with((read == given).fill_null(True), written)


def _respelled(
    name: str, text: pl.Series, known: pl.Series, keyings: Sequence[Callable[[pl.Series], pl.Series]]
) -> pl.Series:
    """Unknown cells as the one category that has their key, under the first keying that gives one."""
    unknown = text.filter(~text.is_in(known.implode())).drop_nulls().unique(maintain_order=True)
    if unknown.is_empty():
        return text
    meant: dict[str, str] = {}
    for keys_of in keyings:
        keys = keys_of(known)
        by_key = dict(zip(keys.filter(keys.is_unique()), known.filter(keys.is_unique()), strict=True))
        for cell, key in zip(unknown, keys_of(unknown), strict=True):
            if key in by_key:
                meant.setdefault(cell, by_key[key])
    if not meant:
        return text
    cell, category = next(iter(meant.items()))
    warn(
        f"Column {name!r} has cells that differ from training only in letter case, width, zeros or spaces; "
        f"{cell!r} is read as {category!r}, and so on.",
        kind="respelled_categories",
        columns=[name],
    )
    return text.replace(meant)


def _bare(cells: pl.Series) -> pl.Series:
    """Without doubled spaces, the zeros that a spreadsheet drops from 01234, or the .0 that pandas adds."""
    return cells.str.replace_all(r"\s+", " ").str.replace(r"^0*([0-9]+)(\.0)?$", "${1}")


def _folded(cells: pl.Series) -> pl.Series:
    """Without letter case, and with full-width letters as plain ones. Upper case first makes ß ss."""
    return cells.str.normalize("NFKC").str.to_uppercase().str.to_lowercase()


def _caseless(cells: pl.Series) -> pl.Series:
    return _bare(_folded(cells))


def spelling_keys(cells: pl.Series) -> pl.Series:
    """The same key for cells that differ only in letter case, spaces, zeros or a closing point."""
    return _bare(cells.str.normalize("NFKC")).str.to_lowercase().str.strip_chars_end(".")


def warn_of_near_duplicates(name: str, text: pl.Series) -> None:
    distinct = text.drop_nulls().unique(maintain_order=True)
    if len(distinct) > _MAX_COMPARED:
        return
    keys = spelling_keys(distinct)
    twins = keys.filter(keys.is_duplicated() & ((keys.str.len_chars() > 1) | (len(keys) <= _MAX_LETTERS)))
    if len(twins):
        warn(
            f"Column {name!r} has {listed(distinct.filter(keys == twins[0]))}, which differ only "
            "in spelling and are kept as different values.",
            kind="near_duplicate_categories",
            columns=[name],
        )
