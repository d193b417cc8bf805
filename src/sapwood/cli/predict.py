"""`sapwood predict`."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, check_destination
from sapwood.runtime.errors import SettingError, counted, listed

if TYPE_CHECKING:
    import polars as pl

    from sapwood.model.predictor import Model


def predict(
    model: Path,
    file: Path,
    /,
    *,
    out: Path | None = None,
    keep: list[str] | None = None,
    no_guard: Flag = False,
    reading: FileFlags | None = None,
) -> None:
    """Write a prediction for each row of a file, with class probabilities.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    file
        A CSV, TSV, Parquet, xlsx or JSON Lines file with the model's columns.
    out
        A .csv, .tsv, .parquet or .xlsx file to write. By default, CSV is printed.
    keep
        Columns of the file to copy beside the predictions. Repeat the flag, or separate names with commas.
    no_guard
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    """
    from sapwood.cli.tables import InputFile
    from sapwood.model.store import load_model
    from sapwood.table.files.writing import check_writable, write_table

    if out is not None:
        check_destination(out, model, file)
        check_writable(out)
    fitted = load_model(model)
    table = InputFile(file, reading or FileFlags(), fitted)
    if out is not None:
        check_writable(out, table.source.frame.height)
    typed_output = out is not None and out.suffix.lower() in (".parquet", ".xlsx")
    kept = [table.as_written(name, typed_output) for name in table.column_names(keep)]

    result = _predictions(fitted, table.features_for(fitted))
    if clashes := [column.name for column in kept if column.name in result]:
        raise SettingError(
            f"--keep cannot copy {listed(clashes)}, since the output has a column of that name."
        )
    for column in reversed(kept):
        result.insert_column(0, column)
    if out is None:
        _print(result, guard_formulas=not no_guard)
    else:
        write_table(result, out, guard_formulas=not no_guard)
        terminal.note(f"Wrote {counted(result.height, 'row')} to {out}")


def _predictions(model: "Model", X: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    classes = model.target.classes
    if classes is None:
        return pl.DataFrame({"prediction": model.predict(X)})
    scores = model.scores(X)
    labels, probabilities = pl.Series(classes.tolist()), model.probabilities_from(scores)
    columns = {"prediction": pl.Series(model.labels_from(scores).tolist(), dtype=labels.dtype)}
    for position, label in enumerate(labels.cast(pl.String)):
        columns[f"probability_{label}"] = pl.Series(probabilities[:, position])
    return pl.DataFrame(columns)


def _print(result: "pl.DataFrame", guard_formulas: bool) -> None:
    """CSV on stdout: exact for a pipe or a file, and inert for a terminal."""
    from sapwood.table.files.writing import write_delimited

    if not sys.stdout.isatty():
        write_delimited([result], sys.stdout.buffer, guard_formulas=guard_formulas)
        return
    written = io.BytesIO()
    write_delimited([result], written, guard_formulas=guard_formulas)
    for line in written.getvalue().decode().removesuffix("\n").split("\n"):
        terminal.say(line)
