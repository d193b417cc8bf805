"""`sapwood explain`."""

import datetime
import math
from collections.abc import Iterable
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sapwood
from sapwood.cli.arguments import ClusterFlags, FileFlags, Flag, reading_options
from sapwood.cli.terminal import note, progress, say, show_table
from sapwood.runtime.errors import SapwoodError, SettingError, counted, unwarned
from sapwood.workflow.destinations import check_destinations

if TYPE_CHECKING:
    import polars as pl

    from sapwood.explain.reasons import Effects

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
        A .csv, .tsv, .parquet or .xlsx file in which to write every column's effect on every row.
    keep
        Columns of the file to copy to --out. Repeat the flag, or separate names with commas.
    json
        Print one JSON object in place of the table.
    no_guard
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    """
    from sapwood.estimators.probing import probe_of
    from sapwood.explain.reasons import affordable_rows, effects_on
    from sapwood.files.paths import files_in
    from sapwood.files.writing import check_writable, write_table
    from sapwood.table.frames import as_table
    from sapwood.workflow.predictions import Predictions, PredictOptions, feature_blocks
    from sapwood.workflow.tables import no_rows_error

    if out is not None and row is not None:
        raise SettingError("--out explains every row, so it cannot go with --row.")
    if out is None and (keep or (cluster and cluster.is_wanted)):
        raise SettingError("--keep, --workers and --scheduler need --out.")
    estimator, files = sapwood.load(model), files_in(file)
    if len(targets := estimator.model_.targets) != 1:
        raise SapwoodError(f"This command explains one target, but the model has {len(targets) or 'none'}.")
    fitted, options = estimator.model_, reading_options(reading)
    if out is not None:
        check_destinations({"out": out}, model, *files)
        check_writable(out)
        predictions = Predictions(
            fitted, files, PredictOptions(options, keep or [], None, out, explains=True)
        )
        with (cluster or ClusterFlags()).connect() as workers, progress("Explaining", in_logs=False):
            write_table(predictions.frames(workers), out, guard_formulas=not no_guard)
        note(f"Wrote {counted(predictions.n_rows, 'row')} to {out}")
        if not json:
            return

    blocks = feature_blocks(fitted, files, options, keep_empty_rows=True)
    sample, chosen, n_rows = _sample_of(blocks, affordable_rows(fitted), row)
    if not n_rows:
        raise no_rows_error(file.name)
    if row is not None and chosen is None:
        raise SettingError(f"--row must be from 1 to {n_rows:,}, the rows of {file.name}, not {row}.")
    probe, _ = probe_of(estimator, sample if chosen is None else chosen)
    effects = effects_on(fitted, targets[0], probe, replace(probe, table=as_table(sample)))
    if json:
        print(dumps(_drivers_object(effects, n_rows) if row is None else _row_object(effects, row)))
        return
    if row is None:
        _show_drivers(effects, n_rows)
    else:
        _show_reasons(effects, row)
    if hasattr(estimator, "rules"):
        _show_rules(estimator, None if row is None else effects)


def _sample_of(
    blocks: Iterable["pl.DataFrame"], size: int, row: int | None
) -> tuple["pl.DataFrame", "pl.DataFrame | None", int]:
    """A random sample of the rows, in their order; the row numbered `row`; and the number of rows."""
    import numpy as np
    import polars as pl

    random, keys, sample = np.random.default_rng(0), np.empty(0), list[pl.DataFrame]()
    chosen, n_rows = None, 0
    for block in blocks:
        if row is not None and n_rows < row <= n_rows + block.height:
            chosen = block.slice(row - n_rows - 1, 1)
        n_rows += block.height
        keys = np.append(keys, random.random(block.height))
        kept = np.sort(np.argsort(keys)[:size])
        keys, sample = keys[kept], [pl.concat([*sample, block], how="vertical_relaxed")[kept]]
    return sample[0] if sample else pl.DataFrame(), chosen, n_rows


def _common_object(effects: "Effects") -> dict[str, Any]:
    from sapwood.explain.contrast import unit_of

    target = effects.target
    return {"target": target.name, "positive": target.pos_label, "unit": unit_of(target, effects.link)}


def _drivers_object(effects: "Effects", n_rows: int) -> dict[str, Any]:
    from sapwood.explain.reasons import drivers_of

    columns = {
        own.column: {"average_effect": own.size, "on": own.towards}
        for own in drivers_of(effects, len(effects.probe.schema.columns))
    }
    return _common_object(effects) | {"rows": n_rows, "sampled_rows": len(effects.values), "columns": columns}


def _row_object(effects: "Effects", row: int) -> dict[str, Any]:
    from sapwood.explain.cells import python_values
    from sapwood.explain.explanation import largest_first

    probe, target, ([weights], shift, [subject]) = effects.probe, effects.target, effects.contrast()
    amounts, predicted = effects.values[0] @ weights, probe.predictions()
    columns = {
        probe.schema.columns[at].name: {
            "value": _plain(*python_values(probe.cells(at))),
            "effect": amounts[at],
        }
        for at in largest_first(abs(amounts))
    }
    classes = target.classes
    return _common_object(effects) | {
        "row": row,
        "prediction": predicted.item()
        if classes is None
        else classes.item(*target.predicted_codes(predicted)),
        "explained": subject,
        "base_value": None if effects.base is None else float(effects.base @ weights) + shift,
        "columns": columns,
    }


def _plain(cell: Any) -> Any:
    """A cell as JSON can hold it."""
    if isinstance(cell, datetime.datetime):
        return cell.isoformat()
    is_plain = (
        cell is None or isinstance(cell, str | int) or (isinstance(cell, float) and math.isfinite(cell))
    )
    return cell if is_plain else str(cell)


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


def _show_rules(tree: Any, one_row: "Effects | None") -> None:
    rules = tree.rules()
    if one_row is not None:
        with unwarned():
            [leaf] = tree.apply(one_row.probe.table)
        heading, rules = "The rule that it meets:", [rule for rule in rules if rule.leaf == leaf]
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
