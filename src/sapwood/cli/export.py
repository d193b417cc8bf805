"""`sapwood export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import sapwood
from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, open_input
from sapwood.runtime.atomic import write_file
from sapwood.runtime.errors import SapwoodError, SettingError, counted
from sapwood.workflow.destinations import check_destinations

if TYPE_CHECKING:
    from sapwood.export.check import Agreement

_FORMS_TAKING = {
    "--dialect": ("sql",),
    "--table": ("sql",),
    "--schema": ("sql",),
    "--keep": ("sql",),
    "--no-probabilities": ("sql",),
    "--interval": ("sql", "onnx"),
    "--max-depth": ("svg", "text"),
    "--tree": ("svg", "text"),
    "--check": ("sql", "onnx"),
}


def export(
    model: Path,
    /,
    *,
    to: Literal["sql", "onnx", "rules", "svg", "text"],
    out: Path | None = None,
    dialect: str | None = None,
    table: str | None = None,
    schema: str | None = None,
    keep: list[str] | None = None,
    no_probabilities: Flag = False,
    interval: float | None = None,
    max_depth: int | None = None,
    tree: int | None = None,
    check: Path | None = None,
    server: str | None = None,
    reading: FileFlags | None = None,
) -> None:
    """Write a tree model as SQL or ONNX, or one tree as rules, a picture or indented text.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    to
        The form to write.
    out
        The file to write. By default text is printed, and `m.sapwood` gives `m.onnx` in the current folder.
    dialect
        The database: `duckdb` (the default), `sqlite`, `postgresql`, `spark`, `bigquery` or `snowflake`.
    table
        The table or view that the query reads; `t` by default.
    schema
        The database schema that holds the table.
    keep
        Columns of the table to copy beside the predictions. Repeat the flag, or separate names with commas.
    no_probabilities
        Leave the class probabilities out of the query.
    interval
        Add bounds, lower and upper, that hold this share of the true values, such as 0.9.
    max_depth
        How many levels the picture or the text shows.
    tree
        Which of a boosted or converted model's trees the picture or the text shows, counted from 0.
    check
        A file of rows to run the export on. Nothing is written unless it agrees with the model.
    server
        For checking PostgreSQL: a server's address, such as `postgresql://user@host/database`. The rows go
        into a temporary table there.
    """
    from sapwood.export.sql.query import dialect_named, to_sql
    from sapwood.export.svg import check_svg_path
    from sapwood.model.file.store import load_model

    given = (dialect, table, schema, keep, no_probabilities or None, interval, max_depth, tree, check)
    for (flag, forms), value in zip(_FORMS_TAKING.items(), given, strict=True):
        if value is not None and to not in forms:
            raise SettingError(f"{flag} goes with --to {' or '.join(forms)}, not with --to {to}.")
    database = dialect_named("duckdb" if dialect is None else dialect)
    if check is not None and database.name in ("BigQuery", "Snowflake"):
        raise SettingError(
            f"--check cannot reach {database.name}. Leave it out, and compare the query's result there "
            "with that of sapwood predict."
        )
    if (server is not None) != (check is not None and database.name == "PostgreSQL"):
        raise SettingError(
            "Checking PostgreSQL needs a server: pass --server postgresql://user@host/database."
            if server is None
            else "--server goes with --dialect postgresql and --check."
        )
    if out is not None and to == "svg":
        check_svg_path(out)
    if out is None and to == "onnx":
        out = Path(f"{model.stem}.onnx")
    check_destinations({"out": out}, model, *filter(None, [check]))

    fitted = load_model(model)
    if to == "onnx":
        from sapwood.export.onnx.model import to_onnx

        content = to_onnx(fitted, interval)
    elif to == "sql":
        known = {column.name for column in fitted.schema.columns}
        kept = [
            name for item in keep or () for name in ([item] if item in known else item.split(",")) if name
        ]
        name = "t" if table is None else table
        sql = to_sql(
            fitted,
            name,
            database,
            schema=schema,
            keep=kept,
            probabilities=not no_probabilities,
            interval=interval,
        )
        content = f"{sql}\n".encode()
    else:
        content = _one_tree(model, to, max_depth, tree).encode()

    if check is not None:
        from sapwood.export.check import check_onnx, check_sql

        rows, runner = open_input(check, reading, fitted).features_for(fitted), database.name
        if to == "onnx":
            runner, agreement = "onnxruntime", check_onnx(fitted, rows, content, interval)
        else:
            agreement = check_sql(
                fitted, rows, database, server or "", probabilities=not no_probabilities, interval=interval
            )
        found = _described(agreement, is_classifier=fitted.target.classes is not None)
        if not agreement.holds:
            raise SapwoodError(
                f"In {runner} the export differs from the model, so it was not written: {found}."
            )
        (terminal.note if out is None else terminal.say)(
            f"In {runner} the export agrees with the model: {found}."
        )
    _write(content, out)


def _one_tree(path: Path, form: str, max_depth: int | None, tree: int | None) -> str:
    estimator = sapwood.load(path)
    if tree is not None:
        if not hasattr(estimator, "to_text") or hasattr(estimator, "rules"):
            raise SettingError(
                f"--tree is for boosted and converted models, but {path} holds a {type(estimator).__name__}."
            )
        return str((estimator.to_svg if form == "svg" else estimator.to_text)(tree=tree, max_depth=max_depth))
    if not hasattr(estimator, "rules"):
        raise SettingError(
            f"--to {form} shows a single tree, but {path} holds a {type(estimator).__name__}; "
            + ("choose one with --tree, or " if form != "rules" and hasattr(estimator, "to_text") else "")
            + "train with --model tree."
        )
    if form == "rules":
        return "".join(f"{rule}\n" for rule in estimator.rules())
    return str((estimator.to_svg if form == "svg" else estimator.to_text)(max_depth=max_depth))


def _described(agreement: "Agreement", *, is_classifier: bool) -> str:
    rows, difference = counted(agreement.n_rows, "row"), agreement.difference
    if not is_classifier:
        span = f"where predictions span {agreement.spread:.6g}"
        return f"on {rows}, the largest difference is {difference:.2g}, {span}"
    labels = f"{agreement.n_other_labels:,}" if agreement.n_other_labels else "none"
    largest = "" if difference is None else f", and the largest difference in probability is {difference:.2g}"
    return f"of {rows}, {labels} got another label{largest}"


def _write(content: bytes, out: Path | None) -> None:
    """Exact for a file or a pipe, and inert for a terminal."""
    if out is not None:
        write_file(out, content)
        terminal.note(f"Wrote {out}")
    elif sys.stdout.isatty():
        terminal.say_lines(content)
    else:
        sys.stdout.buffer.write(content)
