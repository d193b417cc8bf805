"""`sapwood drift`."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, flags_from
from sapwood.workflow.commands import drift as library

_MAX_COLUMNS = 30


class DriftFoundError(Exception):
    """Ends the command with its own exit status, after the result was printed."""


@flags_from(library.drift)
def drift(
    model: Path,
    file: Path,
    /,
    *,
    json: Flag = False,
    fail_on_drift: Flag = False,
    reading: FileFlags | None = None,
    **keywords: Any,
) -> None:
    """Say which columns of a file have moved away from a model's training rows.

    Parameters
    ----------
    model
        A model file.
    file
        A file with the model's columns, or a folder or a glob. It needs no target column.
    json
        Print one JSON object in place of the table.
    fail_on_drift
        Exit with status 3 if any column drifted.
    """
    from sapwood.explain.drift import drift_lines

    found = library.drift(model, file, **keywords, **asdict(reading or FileFlags()))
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
