"""`sapwood train`."""

import re
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import CycloptsError, Parameter, validators

from sapwood.cli import summary, terminal
from sapwood.cli.arguments import ClusterFlags, FileFlags, Flag, Seed, SetFlag, flags_from, parse_settings
from sapwood.estimators.families import MODELS
from sapwood.workflow.commands import train as library

_GROUPS = {
    "What to learn": "target like task ignore categorical text",
    "Columns with a role": "weight exposure offset query event event_value",
    "The model": "model effort set metric seed time_limit checkpoint",
    "Holding rows out": "cv group time gap split no_score by",
    "Two classes": "pos_label threshold gain cost calibrate",
    "Output": "out report oof json force",
}


@flags_from(library.train, _GROUPS)
def train(
    file: Path,
    /,
    *,
    model: Annotated[str | None, Parameter(help=f"One of: {', '.join(MODELS)}. By default, auto.")] = None,
    like: Path | None = None,
    out: Path | None = None,
    set: SetFlag = None,
    seed: Seed | None = None,
    time_limit: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    json: Flag = False,
    reading: FileFlags | None = None,
    cluster: ClusterFlags | None = None,
    **keywords: Any,
) -> None:
    """Learn to predict one column of a table, score the model on held-out rows, and save it.

    For example:

    ```
    sapwood train loans.csv --target default --ignore id --report loans.html
    sapwood train visits.csv --target cost --group patient --cv 5 --oof oof.csv
    sapwood train february.csv --like january.sapwood
    ```

    Parameters
    ----------
    file
        A CSV, TSV, Parquet, Arrow, xlsx or JSON Lines file, even compressed; a folder; or a glob in quotes.
    out
        Where to save the model. By default, the file's name with .sapwood, in the current folder.
    set
        A setting of the model as name=value, such as learning_rate=0.05. Repeat for several.
        `sapwood settings MODEL` lists them.
    seed
        Chooses the held-out rows and the model's random draws. By default, 0.
    json
        Print one JSON object in place of the tables.
    """
    from sapwood.workflow.compiling import compiling_in_parallel

    if like is None and "target" not in keywords:
        raise CycloptsError(msg="Name the column to predict in --target, or an earlier model in --like.")
    out = out or Path(f"{_name_of(file)}.sapwood")
    # Only the flags that were typed are passed on, since they take precedence over a recipe.
    own = {
        "model": model,
        "like": like,
        "set": set and parse_settings(set),
        "seed": seed,
        "time_limit": time_limit,
    }
    keywords |= {name: value for name, value in own.items() if value is not None}
    keywords |= (reading or FileFlags()).given() | asdict(cluster or ClusterFlags())
    with compiling_in_parallel() if (model or like or "auto") == "auto" else nullcontext():
        result = library.train(file, out=out, **keywords)
    summary.show(result, as_json=json, with_columns=True)
    if not json:
        terminal.say()
        rows = "all but the held-out rows" if result.to_dict()["scored_model"] == "final" else "all rows"
        terminal.say(f"Saved the model, fitted on {rows}, to {out}")


def _name_of(location: Path) -> str:
    """A file's name; for a glob, that of the last folder before any wildcard."""
    while not location.exists() and re.search(r"[*?[]", str(location)):
        location = location.parent
    path = location.resolve() if location.is_dir() else location
    return Path(re.sub(r"(?i)\.(gz|zst|bz2|xz|zip)$", "", path.name)).stem or "model"
