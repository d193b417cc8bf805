"""`sapwood compare`."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Any

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, flags_from
from sapwood.workflow.commands import compare as library


class WorseChallengerError(Exception):
    """Ends the command with its own exit status, after the result was printed."""


@flags_from(library.compare)
def compare(
    champion: Path,
    challenger: Path,
    file: Path,
    /,
    *,
    json: Flag = False,
    fail_if_worse: Flag = False,
    reading: FileFlags | None = None,
    **keywords: Any,
) -> None:
    """Say whether a new model is better than the present one, on a file that holds the true labels.

    Parameters
    ----------
    champion
        The saved model that is in use.
    challenger
        The saved model that would replace it.
    file
        A file with both models' columns and the target, of rows that neither was trained on.
    json
        Print one JSON object in place of the tables.
    fail_if_worse
        Exit with status 3 if the challenger is clearly worse.
    """
    result = library.compare(champion, challenger, file, **keywords, **asdict(reading or FileFlags()))
    if json:
        print(dumps(result.to_dict()))
    else:
        headline, parts = result._display()
        terminal.say(headline)
        terminal.show_parts(parts)
    if fail_if_worse and result.verdict == "worse":
        raise WorseChallengerError
