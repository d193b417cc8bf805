"""`sapwood predict`."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from sapwood.cli import terminal
from sapwood.cli.arguments import ClusterFlags, FileFlags, Flag, reading_options
from sapwood.runtime.errors import counted
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.models import OpenedModel

if TYPE_CHECKING:
    import polars as pl


def _check_share(_: object, share: float | None) -> None:
    if share is not None and not 0 < share < 1:
        raise ValueError("Give a share between 0 and 1, such as 0.9 for 90%.")


def predict(
    model: Path,
    file: Path,
    /,
    *,
    out: Path | None = None,
    keep: list[str] | None = None,
    interval: Annotated[float | None, Parameter(validator=_check_share)] = None,
    offset: str | None = None,
    exposure: str | None = None,
    threshold: float | None = None,
    reasons: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=100))] = None,
    no_guard: Flag = False,
    reading: FileFlags | None = None,
    cluster: ClusterFlags | None = None,
) -> None:
    """Write a prediction for each row of a table, with class probabilities.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    file
        A CSV, TSV, Parquet, xlsx or JSON Lines file with the model's columns; or a folder or a glob.
    out
        A .csv, .tsv, .parquet or .xlsx file to write. By default, CSV is printed.
    keep
        Columns of the file to copy beside the predictions. Repeat the flag, or separate names with commas.
    interval
        Add bounds, lower and upper, that hold this share of the true values, such as 0.9.
    offset
        The column of offsets, if not named as in training.
    exposure
        The column of exposures, if not named as in training.
    threshold
        The probability from which the positive class is predicted, in place of the model's own.
    reasons
        Add this many reasons to each row: the columns with the largest effects, and their values.
    no_guard
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    """
    from sapwood.files.paths import files_in
    from sapwood.files.writing import check_writable, write_table
    from sapwood.model.decision import with_decision
    from sapwood.workflow.predictions import Predictions, PredictOptions

    files = files_in(file)
    check_destinations({"out": out}, model, *files)
    if out is not None:
        check_writable(out)
    options = PredictOptions(
        reading_options(reading), keep or [], interval, out, explains=bool(reasons), n_reasons=reasons
    )
    fitted = OpenedModel(model)
    fitted.read_offsets_from(offset, exposure)
    predictions = Predictions(with_decision(fitted.predictor, threshold=threshold), files, options)
    with (cluster or ClusterFlags()).connect() as workers:
        if out is None:
            print_table(predictions.frames(workers), guard_formulas=not no_guard)
            return
        with terminal.progress("Predicting", in_logs=False):
            write_table(predictions.frames(workers), out, guard_formulas=not no_guard)
    terminal.note(f"Wrote {counted(predictions.n_rows, 'row')} to {out}")


def print_table(frames: Iterable["pl.DataFrame"], guard_formulas: bool) -> None:
    """CSV on stdout: exact for a pipe or a file, and inert for a terminal."""
    from sapwood.files.writing import write_delimited

    write_delimited(
        frames, _Inert() if sys.stdout.isatty() else sys.stdout.buffer, guard_formulas=guard_formulas
    )


class _Inert(io.BytesIO):
    """Shows whole lines as they are written."""

    def write(self, lines: bytes) -> int:  # type: ignore[override]
        terminal.say_lines(lines)
        return len(lines)
