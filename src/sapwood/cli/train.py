"""`sapwood train`."""

import re
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from sapwood.cli import summary, terminal
from sapwood.cli.arguments import ClusterFlags, FileFlags, Flag, Seed, SetFlag, flags_from, parse_settings
from sapwood.estimators.families import MODELS
from sapwood.workflow.commands import train as library


@flags_from(library.train)
def train(
    file: Path,
    /,
    *,
    model: Annotated[str, Parameter(help=f"One of: {', '.join(MODELS)}.")] = "auto",
    out: Path | None = None,
    set: SetFlag = None,
    seed: Seed = 0,
    time_limit: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    json: Flag = False,
    reading: FileFlags | None = None,
    cluster: ClusterFlags | None = None,
    **keywords: Any,
) -> None:
    """Learn to predict one column of a table, score the model on held-out rows, and save it.

    Parameters
    ----------
    file
        A CSV, TSV, Parquet, Arrow, xlsx or JSON Lines file, even compressed; a folder; or a glob in quotes.
    out
        Where to save the model. By default, the file's name with .sapwood, in the current folder.
    set
        A setting of the model as name=value, such as learning_rate=0.05. Repeat for several.
    json
        Print one JSON object in place of the tables.
    """
    from sapwood.workflow.compiling import compiling_in_parallel

    out = out or Path(f"{_name_of(file)}.sapwood")
    keywords |= asdict(reading or FileFlags()) | asdict(cluster or ClusterFlags())
    with compiling_in_parallel() if model == "auto" else nullcontext():
        result = library.train(
            file, model=model, out=out, set=parse_settings(set), seed=seed, time_limit=time_limit, **keywords
        )
    summary.show(result, as_json=json, with_columns=True)
    if not json:
        terminal.say()
        terminal.say(f"Saved the model, fitted on all rows, to {out}")


def _name_of(location: Path) -> str:
    """A file's name; for a glob, that of the last folder before any wildcard."""
    while not location.exists() and re.search(r"[*?[]", str(location)):
        location = location.parent
    path = location.resolve() if location.is_dir() else location
    return Path(re.sub(r"(?i)\.(gz|zst|bz2|xz|zip)$", "", path.name)).stem or "model"
