"""`sapwood evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from sapwood.cli import summary
from sapwood.cli.arguments import FileFlags, Flag, flags_from
from sapwood.workflow.commands import evaluate as library


@flags_from(library.evaluate)
def evaluate(
    model: Path, file: Path, /, *, json: Flag = False, reading: FileFlags | None = None, **keywords: Any
) -> None:
    """Score a saved model on a file that holds the true labels.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    file
        A file with the model's columns and its target. Rows that it was trained on flatter the score.
    json
        Print one JSON object in place of the table.
    """
    summary.show(library.evaluate(model, file, **keywords, **asdict(reading or FileFlags())), as_json=json)
