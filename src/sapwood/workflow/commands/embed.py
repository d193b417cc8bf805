"""The work of `sapwood embed`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sapwood
from sapwood.runtime.atomic import write_file
from sapwood.runtime.errors import DataError, ModelFileError, SettingError, counted, listed
from sapwood.workflow import result_kinds
from sapwood.workflow.commands.keywords import ColumnNames, as_names
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.models import configured

if TYPE_CHECKING:
    import polars as pl

    from sapwood.workflow.tables import InputFile


def embed(
    data: Path,
    *,
    out: Path | None = None,
    latent_dim: int | None = None,
    anomaly: bool = False,
    filled: Path | None = None,
    plot: Path | None = None,
    label: str | None = None,
    keep: ColumnNames = None,
    ignore: ColumnNames = None,
    categorical: ColumnNames = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    save: Path | None = None,
    model: Path | None = None,
    no_guard: bool = False,
    force: bool = False,
    **reading: Any,
) -> "pl.DataFrame":
    """Each row's embedding, from an autoencoder that is fitted to the files or was saved.

    Parameters
    ----------
    out : path, optional
        A .csv, .csv.gz, .tsv, .parquet, .feather or .xlsx file for the embeddings.
    latent_dim : int, optional
        The size of an embedding. By default, half the columns, up to 32.
    anomaly : bool, default False
        Add each row's anomaly_score, and the anomaly_column with the largest share of it.
    filled : path, optional
        A file to write the table to, with its missing cells filled in.
    plot : path, optional
        An .svg file to draw the embeddings in, in two dimensions.
    label : str, optional
        A column that colours the plot. It is not encoded.
    keep : str or list of str, optional
        Columns of the file to copy beside the embeddings.
    ignore : str or list of str, optional
        Columns not to encode.
    categorical : str or list of str, optional
        Columns whose values are labels, though they look like numbers or dates.
    set : dict, optional
        Arguments of the autoencoder, such as `{"noise": 0.2}`.
    seed : int, default 0
        Chooses the autoencoder's random draws.
    save : path, optional
        Where to save the autoencoder.
    model : path, optional
        A saved autoencoder to use, in place of fitting one.
    no_guard : bool, default False
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    """
    given = ({} if latent_dim is None else {"latent_dim": latent_dim}) | dict(set or {})
    if model is not None and (given or ignore or categorical or save):
        unused = ", ".join(map(option, ("latent_dim", "set", "ignore", "categorical")))
        raise SettingError(f"{option('model')} is already fitted, so drop {unused} and {option('save')}.")
    if plot is not None and plot.suffix.lower() != ".svg":
        raise SettingError(f"{option('plot')} draws SVG, so its name must end in .svg, unlike {plot}.")

    from sapwood.files.paths import files_in
    from sapwood.files.writing import check_writable, has_types, write_table
    from sapwood.workflow.tables import open_files, read_options

    files = files_in(data)
    outputs = {
        "out": (out, result_kinds.embeddings(as_names(keep))),
        "filled": (filled, result_kinds.FILLED_TABLE),
        "plot": (plot, result_kinds.EMBEDDINGS_PLOT),
        "save": (save, result_kinds.AUTOENCODER),
    }
    check_destinations(outputs, *files, *([model] if model else []), force=force)
    encoder = _opened(model) if model else configured(sapwood.Autoencoder(random_state=seed), given)
    table = open_files(
        files, read_options(keep_empty_rows=True, **reading), encoder.model_ if model else None
    )
    table.require_rows()
    n_rows = table.source.frame.height
    for path in filter(None, (out, filled)):
        check_writable(path, n_rows)
    label = label and table.column_name(label)
    kept = [table.as_written(name, has_types(out)) for name in table.column_names(as_names(keep))]
    if clashes := [cells.name for cells in kept if _is_output(cells.name)]:
        raise SettingError(
            f"{option('keep')} cannot copy {listed(clashes)}, since the output uses such names."
        )

    if model is None:
        ignored, categories = (table.column_names(as_names(names)) for names in (ignore, categorical))
        X = _fit(encoder, table, [label or "", *ignored], categories)
    else:
        X = table.features_for(encoder.model_)
    embeddings = encoder.transform(X)
    result = _result(encoder, X, embeddings, kept, anomaly)
    if save is not None:
        encoder.save(save)
        frontend.get().note(f"Saved the autoencoder to {save}")
    if filled is not None:
        write_table(_filled_table(encoder, table, X, has_types(filled)), filled, guard_formulas=not no_guard)
        frontend.get().note(f"Wrote the filled-in table to {filled}")
    if plot is not None:
        _draw(plot, embeddings, table, label)
    if out is not None:
        write_table(result, out, guard_formulas=not no_guard)
        frontend.get().note(f"Wrote the embeddings of {counted(n_rows, 'row')} to {out}")
    return result


def _opened(path: Path) -> Any:
    encoder = sapwood.load(path)
    if not isinstance(encoder, sapwood.Autoencoder):
        raise ModelFileError(
            f"{path} holds a {type(encoder).__name__}, but {option('model')} takes an autoencoder."
        )
    return encoder


def _is_output(name: str) -> bool:
    return name in ("anomaly_score", "anomaly_column") or (name.startswith("code_") and name[5:].isdigit())


def _fit(encoder: Any, table: "InputFile", ignored: list[str], labels: list[str]) -> "pl.DataFrame":
    """Fit on the table's columns but those ignored, and return them."""
    import polars as pl

    from sapwood.workflow.tables import keep_markers, record_file

    names = [name for name in table.source.frame.columns if name not in ignored]
    if not names:
        raise DataError(f"{table.source.name} has no column left to encode.")
    X = pl.DataFrame([table.as_categories(name) if name in labels else table.read(name) for name in names])
    if labels and encoder.categorical_features is not None:
        raise SettingError(
            f"Name the categories with {option('categorical')} or with {option('set')}, not with both."
        )
    if labels:
        encoder.set_params(categorical_features=[name for name in labels if name in names])
    with frontend.get().step(f"Fitting on {counted(X.height, 'row')}"):
        encoder.fit(X)
    record_file(encoder.model_.facts, table.reader.formats, table.source.frame.columns)
    keep_markers(encoder, table.reader.formats)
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
        else ["(missing)" if cell is None else str(cell) for cell in table.as_categories(label)]
    )
    write_file(path, embeddings_svg(embeddings, labels, label or ""))
    frontend.get().note(f"Drew the embeddings in {path}")
