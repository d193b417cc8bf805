"""`sapwood info`."""

from json import dumps
from pathlib import Path

from sapwood.cli import summary
from sapwood.cli.arguments import Flag


def info(model: Path, /, *, json: Flag = False) -> None:
    """Describe a saved model: its target, columns, recipe, date, rows, score, metadata and Sapwood version.

    Parameters
    ----------
    model
        A model file.
    json
        Print one JSON object in place of the tables.
    """
    from sapwood.model.file.summary import summarise

    facts, schema = summarise(model)
    if json:
        print(dumps(facts))
    else:
        summary.show_model(facts, schema)
