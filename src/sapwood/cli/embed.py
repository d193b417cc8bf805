"""`sapwood embed`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Seed, SetFlag, flags_from, parse_settings
from sapwood.workflow.commands import embed as library


@flags_from(library.embed)
def embed(
    file: Path,
    /,
    *,
    latent_dim: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    set: SetFlag = None,
    seed: Seed = 0,
    reading: FileFlags | None = None,
    **keywords: Any,
) -> None:
    """Embed each row with an autoencoder; also score anomalies, impute missing values and plot.

    Parameters
    ----------
    file
        A CSV, TSV, Parquet, Arrow, xlsx or JSON Lines file, even compressed; a folder; or a glob in quotes.
    out
        A .csv, .csv.gz, .tsv, .parquet, .feather or .xlsx file to write. By default, CSV is printed.
    set
        A setting of the autoencoder as name=value, such as noise=0.2. Repeat for several.
    """
    keywords |= asdict(reading or FileFlags())
    result = library.embed(file, latent_dim=latent_dim, set=parse_settings(set), seed=seed, **keywords)
    if keywords.get("out") is None:
        from sapwood.files.writing import write_delimited

        write_delimited([result], terminal.exact_output(), guard_formulas=not keywords.get("no_guard"))
