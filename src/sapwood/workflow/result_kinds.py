"""The kinds of file that commands write, and how to tell an earlier one by its content.

A file's name proves nothing. A doubtful file, such as a result to which someone added a column, is not one.
"""

import csv
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

from sapwood.runtime.errors import folded

if TYPE_CHECKING:
    from sapwood.model.fitted import FittedModel

_END_BYTES = 2**20  # how much of each end of a file is read


class ResultKind(NamedTuple):
    """`noun` completes "is not ...". `is_in` may raise on a file that it cannot read."""

    noun: str
    is_in: Callable[[Path], bool]


def _matching(noun: str, start: bytes, end: bytes = b"") -> ResultKind:
    """Files whose start matches a pattern, and which have this end."""

    def is_in(path: Path) -> bool:
        with path.open("rb") as file:
            first = file.read(_END_BYTES)
            file.seek(max(path.stat().st_size - _END_BYTES, 0))
            return bool(re.match(start, first, re.DOTALL)) and file.read().rstrip().endswith(end)

    return ResultKind(noun, is_in)


def _picture(noun: str, label: bytes) -> ResultKind:
    return _matching(noun, rb'<svg (?=[^>]*DejaVu Sans Mono)[^>]*aria-label="%b"' % label, b"</svg>")


_PAGE = rb"\s*<!doctype html>.{,200}default-src 'none'.{,400}<title>"
REPORT = _matching("a report", _PAGE + b"Predicting ")
FORECAST_REPORT = _matching("a report of a forecast", _PAGE + b"Forecasting ")
EMBEDDINGS_PLOT = _picture("a plot of embeddings", b"Embeddings of the rows")
_BAND_COLUMNS = (
    r"term\0band\0band_2\0(points\0|multiplier\0)?((effect|spread)[^\0]*\0)+rows\0"
    r"kind\0column\0part\0lower\0upper\0categories\0(\w+_2\0){6}note"
)
EXPORTS = {
    "table": ResultKind(
        "an exported table of bands",
        lambda path: bool(re.fullmatch(_BAND_COLUMNS, "\0".join(_header(path)))),
    ),
    "sql": _matching("an exported query", rb"SELECT\n  .*?\nFROM \(WITH (step|stage)1 AS", b") AS scored"),
    "onnx": _matching("an exported ONNX model", rb"\x08.\x12\x07sapwood"),  # its version, then its producer
    "rules": _matching("a tree's exported rules", rb"(if|always) [^\n]* \[[\d,]+ rows?\]\n", b"]"),
    "svg": _picture("a tree's exported picture", b"Decision tree"),
    "text": _matching("a tree's exported text", rb"all rows \[[\d,]+ row", b"]"),
}
# A checkpoint is read before it is written, and refuses any other file itself.
CHECKPOINT = ResultKind("a checkpoint", lambda path: True)
FILLED_TABLE = ResultKind("a result that can be told from a table of your own", lambda path: False)


def _model_in(path: Path) -> tuple[str, list[str | None]]:
    """A model file's estimator, and the names of its targets."""
    from sapwood.model.file.container import read_document
    from sapwood.model.file.store import model_section

    document = read_document(path)
    return document["estimator"], [own.get("name") for own in model_section(document).get("targets", ())]


def model_of(target: str, *, is_forecaster: bool = False) -> ResultKind:
    """A model for this target. As among a table's columns, letter case and spaces may differ."""

    def is_in(path: Path) -> bool:
        estimator, targets = _model_in(path)
        is_same_kind = (estimator == "Forecaster") == is_forecaster
        return is_same_kind and [name and folded(name) for name in targets] == [folded(target)]

    return ResultKind(f"a {'forecaster' if is_forecaster else 'model'} of {target!r}", is_in)


def _is_converted_without_target(path: Path) -> bool:
    estimator, targets = _model_in(path)
    return estimator.startswith("Converted") and not any(targets)


CONVERTED_MODEL = ResultKind("a converted model without a target's name", _is_converted_without_target)
AUTOENCODER = ResultKind("an autoencoder", lambda path: _model_in(path)[0] == "Autoencoder")


def table_of(noun: str, first: str, later: str, copied: Iterable[str]) -> ResultKind:
    """A table of any `copied` columns, then the column `first`, then columns that match the pattern `later`.

    `copied` are the names that a result may take from its input; commas may separate several.
    """
    known = {folded(name) for names in copied for name in (names, *names.split(","))}

    def is_in(path: Path) -> bool:
        names = _header(path)
        start = names.index(first)
        are_copies = all(folded(name.removeprefix("'")) in known for name in names[:start])
        return are_copies and all(re.fullmatch(later, name, re.DOTALL) for name in names[start + 1 :])

    return ResultKind(f"an earlier table of {noun}", is_in)


def columns_of(model: "FittedModel") -> list[str]:
    """The columns of the model's training table, any of which an earlier result may have copied."""
    names = model.facts.file_columns or [column.name for column in model.schema.columns]
    return [] if "prediction" in [*names, model.target.name] else names  # that table would pass for a result


def predictions(copied: Iterable[str]) -> ResultKind:
    return table_of("predictions", "prediction", r"probability_.*|lower|upper|explained|reason_\d+", copied)


def forecasts(keys: Iterable[str]) -> ResultKind:
    """They start with the series and time columns, and always have bounds."""
    table = table_of("forecasts", "prediction", "lower|upper", keys)

    def is_in(path: Path) -> bool:
        names = _header(path)
        return table.is_in(path) and names[0] != "prediction" and names[-2:] == ["lower", "upper"]

    return ResultKind(table.noun, is_in)


def effects(copied: Iterable[str]) -> ResultKind:
    """They start as predictions do, and always have a base value."""
    table = table_of("effects", "prediction", r"probability_.*|explained|base_value|effect_.*", copied)
    return ResultKind(table.noun, lambda path: table.is_in(path) and "base_value" in _header(path))


def embeddings(copied: Iterable[str]) -> ResultKind:
    return table_of("embeddings", "code_0", r"code_\d+|anomaly_score|anomaly_column", copied)


def _header(path: Path) -> list[str]:
    """The column names, read only as Sapwood writes them. So a workbook that was saved again has none."""
    from sapwood.files.formats.columnar import ColumnarFile, is_columnar
    from sapwood.files.formats.compression import table_suffix, unpacked

    suffix = table_suffix(path)
    if is_columnar(path):
        return list(ColumnarFile.at(path, path.name).types)
    if suffix == ".xlsx":
        with zipfile.ZipFile(path) as book, book.open("xl/worksheets/sheet1.xml") as sheet:
            row = next(own for _, own in ElementTree.iterparse(sheet) if own.tag.endswith("}row"))
            return [cell.findtext("{*}is/{*}t", "") for cell in row]
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            if len(archive.namelist()) > 1:
                return []
    with unpacked(path) as content:
        lines = content.start(_END_BYTES).decode(errors="replace").splitlines(keepends=True)
    return next(csv.reader(lines, delimiter="\t" if suffix == ".tsv" else ","))
