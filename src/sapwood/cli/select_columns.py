"""`sapwood select-columns`."""

from json import dumps
from pathlib import Path
from typing import Any

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, SetFlag, flags_from, parse_settings
from sapwood.runtime.display import Table
from sapwood.workflow.commands import select_columns as library
from sapwood.workflow.frontend import option


@flags_from(library.select_columns)
def select_columns(
    model: str,
    file: Path,
    /,
    *,
    set: SetFlag = None,
    json: Flag = False,
    reading: FileFlags | None = None,
    **keywords: Any,
) -> None:
    """Find the fewest columns whose score is within one standard error of the best.

    Parameters
    ----------
    model
        A model file, whose recipe is followed; or the name of a model, such as boosting.
    file
        A file with the columns and the target, or a folder or a glob.
    set
        A setting of the model as name=value, such as learning_rate=0.05. Repeat for several.
    json
        Print one JSON object in place of the table.
    """
    keywords |= (reading or FileFlags()).given()
    found = library.select_columns(model, file, set=parse_settings(set) or None, **keywords)
    if json:
        print(dumps(found.to_dict()))
        return
    headline, parts = found._display()
    for part in (headline, *parts):
        if isinstance(part, Table):
            terminal.show_table([part.header, *part.rows])
        else:
            terminal.say(part)
    if found.dropped:
        terminal.say(f"To train on them, pass {' '.join(option('ignore', name) for name in found.ignore)}")
