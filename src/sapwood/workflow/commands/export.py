"""The work of `sapwood export`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import sapwood
from sapwood.estimators.families import capabilities_of
from sapwood.runtime.atomic import write_file
from sapwood.runtime.errors import SapwoodError, SettingError, counted
from sapwood.workflow import result_kinds
from sapwood.workflow.commands.keywords import ColumnNames, split_names
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.frontend import option

if TYPE_CHECKING:
    import polars as pl

    from sapwood.export.check import Agreement
    from sapwood.model.fitted import FittedModel

_FORMS_TAKING = {
    "dialect": ("sql",),
    "table": ("sql",),
    "schema": ("sql",),
    "keep": ("sql",),
    "no_probabilities": ("sql",),
    "interval": ("sql", "onnx"),
    "max_depth": ("svg", "text"),
    "tree": ("svg", "text"),
    "points": ("table",),
    "odds": ("table",),
    "pdo": ("table",),
    "check": ("sql", "onnx", "table"),
}


class Exported(NamedTuple):
    content: bytes
    verdict: str | None  # what the check found, if there was one
    how_to_read: str | None  # which way a scorecard's points run


def export(
    model: Path,
    *,
    to: Literal["sql", "onnx", "table", "rules", "svg", "text"],
    out: Path | None = None,
    dialect: str | None = None,
    table: str | None = None,
    schema: str | None = None,
    keep: ColumnNames = None,
    no_probabilities: bool = False,
    interval: float | None = None,
    max_depth: int | None = None,
    tree: int | None = None,
    points: float | None = None,
    odds: float | None = None,
    pdo: float | None = None,
    check: Path | None = None,
    server: str | None = None,
    force: bool = False,
    **reading: Any,
) -> Exported:
    """A saved tree model as SQL or ONNX, an additive one as a table, or one tree as rules, a picture or text.

    Parameters
    ----------
    to : str
        The form to write.
    out : path, optional
        The file to write.
    dialect : str, optional
        The database: `duckdb` (the default), `sqlite`, `postgresql`, `spark`, `bigquery` or `snowflake`.
    table : str, optional
        The table or view that the query reads; `t` by default.
    schema : str, optional
        The database schema that holds the table.
    keep : str or list of str, optional
        Columns of the table to copy beside the predictions.
    no_probabilities : bool, default False
        Leave the class probabilities out of the query.
    interval : float, optional
        Add bounds, lower and upper, that hold this share of the true values, such as 0.9.
    max_depth : int, optional
        How many levels the picture or the text shows.
    tree : int, optional
        Which of a boosted or converted model's trees the picture or the text shows, counted from 0.
    points : float, optional
        For a scorecard: the total, such as 600, at which the odds against the positive class are as given.
    odds : float, optional
        Those odds, such as 50 for 50 to 1.
    pdo : float, optional
        The points that double the odds, such as 20.
    check : path, optional
        A file of rows to run the export on. Nothing is written unless it agrees with the model.
    server : str, optional
        For checking PostgreSQL: a server's address, such as `postgresql://user@host/database`. The rows go
        into a temporary table there.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    """
    _check_suit_form(to, dict(locals()))

    from sapwood.export.additive.scorecard import checked_scale
    from sapwood.export.additive.table import band_table, band_table_csv, write_band_table
    from sapwood.export.sql.query import dialect_named, to_sql
    from sapwood.export.svg import check_svg_path
    from sapwood.files.writing import check_writable
    from sapwood.model.file.store import load_model

    database = dialect_named("duckdb" if dialect is None else dialect)
    _check_reachable(database.name, check, server)
    if out is not None and to == "svg":
        check_svg_path(out)
    if out is not None and to == "table":
        check_writable(out)
    scale = checked_scale(points, odds, pdo, option)
    check_destinations({"out": (out, result_kinds.EXPORTS[to])}, model, *filter(None, [check]), force=force)

    fitted = load_model(model)
    if to == "table":
        _check_is_additive(fitted, model)
        content = band_table_csv(bands := band_table(fitted, scale))
    elif to == "onnx":
        from sapwood.export.onnx.model import to_onnx

        content = to_onnx(fitted, interval)
    elif to == "sql":
        sql = to_sql(
            fitted,
            "t" if table is None else table,
            database,
            schema=schema,
            keep=split_names(keep, {column.name for column in fitted.schema.columns}),
            probabilities=not no_probabilities,
            interval=interval,
        )
        content = f"{sql}\n".encode()
    else:
        content = _one_tree(model, to, max_depth, tree).encode()

    verdict = None
    if check is not None:
        from sapwood.export.check import check_onnx, check_sql, check_table, rounding_of_points
        from sapwood.workflow.tables import files_of, open_files, read_options

        fitted = fitted.with_value_columns()
        options, where = read_options(keep_empty_rows=True, **reading), f"In {database.name}"
        opened = open_files(files_of(check), options, fitted)
        rows = opened.features_for(fitted)
        marked = opened.as_stored(rows, fitted)
        if to == "table":
            where, agreement = "Scored line by line,", check_table(fitted, rows, bands, marked)
        elif to == "onnx":
            where, agreement = "In onnxruntime", check_onnx(fitted, rows, content, interval, marked)
        else:
            agreement = check_sql(
                fitted,
                rows,
                database,
                server or "",
                probabilities=not no_probabilities,
                interval=interval,
                marked=marked,
            )
        found = _described(agreement, is_classifier=fitted.target.classes is not None)
        if not agreement.holds:
            found += _respelled_note(rows, marked)
            raise SapwoodError(f"{where} the export differs from the model, so it was not written: {found}.")
        verdict = f"{where} the export agrees with the model: {found}."
        if scale is not None:
            gap, n_moved = rounding_of_points(fitted, rows, bands, scale)
            moved = counted(n_moved, "row")
            verdict += f" Rounding moves a total by up to {gap:.1f} points, and {moved} across the cutoff."
    if out is not None and to == "table":
        write_band_table(bands, out)
    elif out is not None:
        write_file(out, content)
    return Exported(content, verdict, None if scale is None else bands["note"][0])


def _check_suit_form(to: str, keywords: Mapping[str, Any]) -> None:
    for name, (first, *others) in _FORMS_TAKING.items():
        is_given = keywords[name] is not None and keywords[name] is not False
        if is_given and to not in (first, *others):
            forms = " or ".join([option("to", first), *others])
            raise SettingError(f"{option(name)} goes with {forms}, not with {option('to', to)}.")


def _check_reachable(database: str, check: Path | None, server: str | None) -> None:
    if check is not None and database in ("BigQuery", "Snowflake"):
        raise SettingError(
            f"{option('check')} cannot reach {database}. Leave it out, and compare the query's result there "
            "with that of sapwood predict."
        )
    if (server is not None) != (check is not None and database == "PostgreSQL"):
        raise SettingError(
            f"Checking PostgreSQL needs a server: pass {option('server', 'postgresql://user@host/database')}."
            if server is None
            else f"{option('server')} goes with {option('dialect', 'postgresql')} and {option('check')}."
        )


def _check_is_additive(fitted: "FittedModel", path: Path) -> None:
    from sapwood.model.additive.scorer import AdditiveScorer

    if not isinstance(fitted.scorer, AdditiveScorer):
        raise SettingError(
            f"{option('to', 'table')} lists an additive model's bands, but "
            f"{_holding(path, sapwood.load(path))}; train with {option('model', 'additive')}."
        )


def _holding(path: Path, estimator: Any) -> str:
    name = type(estimator).__name__
    return f"{path} holds {'an' if name[0] in 'AEIOU' else 'a'} {name}"


def _one_tree(path: Path, form: str, max_depth: int | None, tree: int | None) -> str:
    estimator = sapwood.load(path)
    holds, shows = _holding(path, estimator), capabilities_of(estimator).shows
    is_one_tree, can_choose = shows == "one_tree", shows == "chosen_tree"
    if tree is not None and not can_choose:
        raise SettingError(f"{option('tree')} is for boosted and converted models, but {holds}.")
    if tree is None and not is_one_tree:
        choose = f"choose one with {option('tree')}, or " if can_choose and form != "rules" else ""
        if hasattr(estimator, "to_table"):
            choose = f"list its bands with {option('to', 'table')}, or "
        raise SettingError(
            f"{option('to', form)} shows a single tree, but {holds}; "
            f"{choose}train with {option('model', 'tree')}."
        )
    if form == "rules":
        return "".join(f"{rule}\n" for rule in estimator.rules())
    show = estimator.to_svg if form == "svg" else estimator.to_text
    return str(show(max_depth=max_depth) if tree is None else show(tree=tree, max_depth=max_depth))


def _respelled_note(read: "pl.DataFrame", stored: "pl.DataFrame") -> str:
    import polars as pl

    for cells, written in zip(read, stored, strict=True):
        if cells.dtype == pl.String and len(differing := (cells != written).arg_true()):
            row = differing[0]
            return (
                f". An export matches categories exactly, but column {cells.name!r} has "
                f"{written[row]!r} for {cells[row]!r}"
            )
    return ""


def _described(agreement: "Agreement", *, is_classifier: bool) -> str:
    rows, difference = counted(agreement.n_rows, "row"), agreement.difference
    if not is_classifier:
        span = f"where predictions span {agreement.spread:.6g}"
        return f"on {rows}, the largest difference is {difference:.2g}, {span}"
    labels = f"{agreement.n_other_labels:,}" if agreement.n_other_labels else "none"
    largest = "" if difference is None else f", and the largest difference in probability is {difference:.2g}"
    return f"of {rows}, {labels} got another label{largest}"
