"""`sapwood predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from sapwood.cli import terminal
from sapwood.cli.arguments import ClusterFlags, FileFlags, check_share, flags_from
from sapwood.workflow.commands import predict as library
from sapwood.workflow.commands.keywords import MAX_REASONS


@flags_from(library.predict)
def predict(
    model: Path,
    file: Path,
    /,
    *,
    interval: Annotated[float | None, Parameter(validator=check_share)] = None,
    reasons: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=MAX_REASONS))] = None,
    reading: FileFlags | None = None,
    cluster: ClusterFlags | None = None,
    **keywords: Any,
) -> None:
    """Write a prediction for each row of a table, with class probabilities.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    file
        A CSV, Parquet, xlsx or other table file with the model's columns; or a folder or a glob.
    out
        A .csv, .csv.gz, .tsv, .parquet, .feather or .xlsx file to write. By default, CSV is printed.
    """
    from sapwood.files.writing import write_delimited
    from sapwood.workflow.predictions import write_blocks

    keywords |= {"interval": interval, "reasons": reasons} | asdict(cluster or ClusterFlags())
    out, guard = keywords.get("out"), not keywords.get("no_guard")
    with library.predicted_blocks(model, file, keywords, asdict(reading or FileFlags())) as blocks:
        if out is None:
            frames = (block.frame(typed=False) for block in blocks)
            write_delimited(frames, terminal.exact_output(), guard_formulas=guard)
        else:
            write_blocks(blocks, out, "Predicting", guard_formulas=guard)
