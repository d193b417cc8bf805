"""`sapwood drift`."""

from json import dumps
from pathlib import Path

import sapwood
from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, reading_options

_MAX_COLUMNS = 30


class DriftFoundError(Exception):
    """Ends the command with its own exit status, after the result was printed."""


def drift(
    model: Path,
    file: Path,
    /,
    *,
    ignore: list[str] | None = None,
    json: Flag = False,
    fail_on_drift: Flag = False,
    reading: FileFlags | None = None,
) -> None:
    """Say which columns of a file have moved away from a model's training rows.

    Parameters
    ----------
    model
        A model file.
    file
        A file with the model's columns, or a folder or a glob. It needs no target column.
    ignore
        Columns to leave out of the check. Repeat the flag, or separate names with commas.
    json
        Print one JSON object in place of the table.
    fail_on_drift
        Exit with status 3 if any column drifted.
    """
    from sapwood.explain.drift import drift_lines, measure_drift
    from sapwood.files.paths import files_in
    from sapwood.model.file.store import read_saved
    from sapwood.model.fitted import FittedModel
    from sapwood.workflow.predictions import feature_blocks

    fitted = read_saved(model).model or sapwood.load(model).model_
    if isinstance(fitted, FittedModel) and fitted.is_trees:
        fitted.scorer.as_trees().start_with_numpy()
    blocks = feature_blocks(fitted, files_in(file), reading_options(reading))
    known = {column.name for column in fitted.schema.columns}
    names = [name for item in ignore or () for name in ([item] if item in known else item.split(",")) if name]
    with terminal.progress("Reading", in_logs=False):
        found = measure_drift(fitted, blocks, ignore=names)
    if json:
        print(dumps(found.to_dict()))
    else:
        terminal.say(str(found))
        terminal.say()
        terminal.show_table(drift_lines(found, _MAX_COLUMNS))
        if len(found.columns) > _MAX_COLUMNS:
            terminal.say(f"  ...and {len(found.columns) - _MAX_COLUMNS:,} more; --json lists them all.")
    if fail_on_drift and found.drifted:
        raise DriftFoundError
