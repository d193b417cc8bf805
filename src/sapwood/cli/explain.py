"""`sapwood explain`."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from sapwood.cli.arguments import ClusterFlags, FileFlags, Flag
from sapwood.cli.terminal import say, show_table
from sapwood.runtime.errors import SettingError, counted
from sapwood.workflow.commands import explain as library

if TYPE_CHECKING:
    from sapwood.explain.reasons import Effects
    from sapwood.export.rules import Rule

_MAX_COLUMNS, _MAX_RULES = 12, 40


def explain(
    model: Path,
    file: Path,
    /,
    *,
    row: int | None = None,
    out: Path | None = None,
    keep: list[str] | None = None,
    json: Flag = False,
    no_guard: Flag = False,
    force: Flag = False,
    reading: FileFlags | None = None,
    cluster: ClusterFlags | None = None,
) -> None:
    """Say which columns drive a model's predictions for a file, or for one of its rows.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    file
        A file with the model's columns, or a folder or a glob. It needs no target column.
    row
        The row to explain, counted from 1 below the header.
    out
        A .csv, .csv.gz, .tsv, .parquet, .feather or .xlsx file for every column's effect on every row.
    keep
        Columns of the file to copy to --out. Repeat the flag, or separate names with commas.
    json
        Print one JSON object in place of the table.
    no_guard
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    force
        Replace a file even if it is not an earlier result of the same kind.
    """
    if out is not None and row is not None:
        raise SettingError("--out explains every row, so it cannot go with --row.")
    if out is None and (keep or (cluster and cluster.is_wanted)):
        raise SettingError("--keep, --workers and --scheduler need --out.")
    options = asdict(reading or FileFlags())
    if out is not None:
        cluster = cluster or ClusterFlags()
        library.write_effects(model, file, out, cluster, keep=keep, no_guard=no_guard, force=force, **options)
        if not json:
            return
    found = library.explain(model, file, row=row, **options)
    if json:
        print(dumps(found.to_dict()))
        return
    if row is None:
        _show_drivers(found.effects, found.n_rows)
    else:
        _show_reasons(found.effects, row)
    if (rules := found.rules()) is not None:
        _show_rules(rules, of_one_row=row is not None)


def _show_drivers(effects: "Effects", n_rows: int) -> None:
    from sapwood.explain.cells import cell_text
    from sapwood.explain.reasons import drivers_of

    drivers, n_sampled = drivers_of(effects, _MAX_COLUMNS), len(effects.values)
    rows = (
        counted(n_rows, "row") if n_sampled == n_rows else f"a sample of {n_sampled:,} of the {n_rows:,} rows"
    )
    if not drivers:
        say(f"No column moves the predictions for {rows}.")
        return
    say(f"What moves the predictions most, over {rows} (effects {effects.unit}):")
    lines = [(own.column, own.text, cell_text(own.towards), own.raised_by, own.lowered_by) for own in drivers]
    show_table([("Column", "Average effect", "On", "Raised most by", "Lowered most by"), *lines])
    say(effects.method)


def _show_reasons(effects: "Effects", row: int) -> None:
    from sapwood.explain.reasons import reasons_for

    reasons = reasons_for(effects, _MAX_COLUMNS)
    say(f"Row {row} is predicted {reasons.prediction} for {effects.target.name or 'the target'}.")
    say()
    say(f"{reasons.heading}:")
    lines = [(step.column, step.cell, step.text) for step in reasons.steps]
    if reasons.start and reasons.end:
        lines = [("Average in training", "", reasons.start), *lines, ("This row", "", reasons.end)]
    show_table(lines)
    for sentence in (*reasons.words, reasons.method):
        say(sentence)


def _show_rules(rules: "list[Rule]", *, of_one_row: bool) -> None:
    if of_one_row:
        heading = "The rule that it meets:"
    elif len(rules) > _MAX_RULES:
        heading = (
            f"The {_MAX_RULES} largest of the tree's {len(rules):,} rules (export --to rules writes all):"
        )
        rules = sorted(rules, key=lambda rule: -rule.rows)[:_MAX_RULES]
    else:
        heading = "The tree's rules:"
    say()
    say(heading)
    for rule in rules:
        say(f"  {rule}")
