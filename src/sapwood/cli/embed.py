"""`sapwood embed`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

import sapwood
from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, Seed, SetFlag, open_input, parse_settings
from sapwood.cli.predict import print_table
from sapwood.runtime.atomic import write_file
from sapwood.runtime.errors import DataError, ModelFileError, SettingError, counted, listed
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.models import configured

if TYPE_CHECKING:
    import polars as pl

    from sapwood.workflow.tables import InputFile


def embed(
    file: Path,
    /,
    *,
    out: Path | None = None,
    latent_dim: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    anomaly: Flag = False,
    filled: Path | None = None,
    plot: Path | None = None,
    label: str | None = None,
    keep: list[str] | None = None,
    ignore: list[str] | None = None,
    categorical: list[str] | None = None,
    settings: SetFlag = None,
    seed: Seed = 0,
    save: Path | None = None,
    model: Path | None = None,
    no_guard: Flag = False,
    reading: FileFlags | None = None,
) -> None:
    """Embed each row with an autoencoder; also score anomalies, impute missing values and plot.

    Parameters
    ----------
    file
        A CSV, TSV, Parquet, xlsx or JSON Lines file; or a folder of them, or a glob in quotes.
    out
        A .csv, .tsv, .parquet or .xlsx file for the embeddings. By default, CSV is printed.
    latent_dim
        The size of an embedding. By default, half the columns, up to 32.
    anomaly
        Add each row's anomaly_score, and the anomaly_column with the largest share of it.
    filled
        A file to write the table to, with its missing cells filled in.
    plot
        An .svg file to draw the embeddings in, in two dimensions.
    label
        A column that colours the plot. It is not encoded.
    keep
        Columns of the file to copy beside the embeddings. Repeat the flag, or separate names with commas.
    ignore
        Columns not to encode.
    categorical
        Columns whose values are labels, though they look like numbers or dates.
    settings
        A setting of the autoencoder as name=value, such as noise=0.2. Repeat for several.
    seed
        Chooses the autoencoder's random draws.
    save
        Where to save the autoencoder.
    model
        A saved autoencoder to use, in place of fitting one.
    no_guard
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    """
    given = ({} if latent_dim is None else {"latent_dim": latent_dim}) | parse_settings(settings)
    if model is not None and (given or ignore or categorical or save):
        raise SettingError(
            "--model is already fitted, so drop --latent-dim, --set, --ignore, --categorical and --save."
        )
    if plot is not None and plot.suffix.lower() != ".svg":
        raise SettingError(f"--plot draws SVG, so its name must end in .svg, unlike {plot}.")

    from sapwood.files.paths import files_in
    from sapwood.files.writing import check_writable, has_types, write_table

    files = files_in(file)
    outputs = {"out": out, "filled": filled, "plot": plot, "save": save}
    check_destinations(outputs, *files, *([model] if model else []))
    encoder = _opened(model) if model else configured(sapwood.Autoencoder(random_state=seed), given)
    table = open_input(files, reading, encoder.model_ if model else None)
    table.require_rows()
    n_rows = table.source.frame.height
    for path in filter(None, (out, filled)):
        check_writable(path, n_rows)
    label = label and table.column_name(label)
    kept = [table.as_written(name, has_types(out)) for name in table.column_names(keep)]
    if clashes := [own.name for own in kept if _is_output(own.name)]:
        raise SettingError(f"--keep cannot copy {listed(clashes)}, since the output uses such names.")

    if model is None:
        X = _fit(encoder, table, [label or "", *table.column_names(ignore)], table.column_names(categorical))
    else:
        X = table.features_for(encoder.model_)
    embeddings = encoder.transform(X)
    result = _result(encoder, X, embeddings, kept, anomaly)
    if save is not None:
        encoder.save(save)
        terminal.note(f"Saved the autoencoder to {save}")
    if filled is not None:
        write_table(_filled_table(encoder, table, X, has_types(filled)), filled, guard_formulas=not no_guard)
        terminal.note(f"Wrote the filled-in table to {filled}")
    if plot is not None:
        _draw(plot, embeddings, table, label)
    if out is None:
        print_table([result], guard_formulas=not no_guard)
        return
    write_table(result, out, guard_formulas=not no_guard)
    terminal.note(f"Wrote the embeddings of {counted(n_rows, 'row')} to {out}")


def _opened(path: Path) -> Any:
    encoder = sapwood.load(path)
    if not isinstance(encoder, sapwood.Autoencoder):
        raise ModelFileError(f"{path} holds a {type(encoder).__name__}, but --model takes an autoencoder.")
    return encoder


def _is_output(name: str) -> bool:
    return name in ("anomaly_score", "anomaly_column") or (name.startswith("code_") and name[5:].isdigit())


def _fit(encoder: Any, table: "InputFile", ignored: list[str], labels: list[str]) -> "pl.DataFrame":
    """Fit on the table's columns but those ignored, and return them."""
    import polars as pl

    from sapwood.workflow.tables import record_file

    names = [name for name in table.source.frame.columns if name not in ignored]
    if not names:
        raise DataError(f"{table.source.name} has no column left to encode.")
    X = pl.DataFrame([table.as_categories(name) if name in labels else table.read(name) for name in names])
    if labels and encoder.categorical_features is not None:
        raise SettingError("Name the categories with --categorical or with --set, not with both.")
    if labels:
        encoder.set_params(categorical_features=[name for name in labels if name in names])
    with terminal.progress(f"Fitting on {counted(X.height, 'row')}"):
        encoder.fit(X)
    record_file(encoder.model_.facts, table.reader.formats, table.source.frame.columns)
    return X


def _result(
    encoder: Any, X: "pl.DataFrame", embeddings: Any, kept: "list[pl.Series]", anomaly: bool
) -> "pl.DataFrame":
    import polars as pl

    columns = [*kept, *map(pl.Series, encoder.get_feature_names_out(), embeddings.T)]
    if anomaly:
        shares = encoder.anomaly_score(X, by_column=True)
        names = pl.Series("anomaly_column", [column.name for column in encoder.schema_.columns])
        columns += [pl.Series("anomaly_score", shares.sum(axis=1)), names.gather(shares.argmax(axis=1))]
    return pl.DataFrame(columns)


def _filled_table(encoder: Any, table: "InputFile", X: "pl.DataFrame", typed: bool) -> "pl.DataFrame":
    """All the file's columns. One that had no missing value stays as it was written."""
    import polars as pl

    whole = encoder.impute(X)
    changed = {
        theirs: whole[ours].alias(theirs)
        for ours, theirs in table.matches_for(encoder.model_).items()
        if not whole[ours].equals(X[ours])
    }
    names = table.source.frame.columns
    return pl.DataFrame(
        [changed[name] if name in changed else table.as_written(name, typed) for name in names]
    )


def _draw(path: Path, embeddings: Any, table: "InputFile", label: str | None) -> None:
    from sapwood.plots.embeddings import embeddings_svg

    labels = (
        None
        if label is None
        else ["(missing)" if own is None else str(own) for own in table.as_categories(label)]
    )
    write_file(path, embeddings_svg(embeddings, labels, label or ""))
    terminal.note(f"Drew the embeddings in {path}")
