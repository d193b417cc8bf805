"""The work of `sapwood explain`."""

import datetime
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sapwood
from sapwood.estimators.families import capabilities_of
from sapwood.runtime.errors import SapwoodError, SettingError, unwarned
from sapwood.workflow import result_kinds
from sapwood.workflow.clusters import ClusterOptions
from sapwood.workflow.commands.keywords import ColumnNames, as_names
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.frontend import option
from sapwood.workflow.models import refuse_forecaster

if TYPE_CHECKING:
    import polars as pl

    from sapwood.explain.reasons import Effects
    from sapwood.export.rules import Rule


@dataclass(frozen=True)
class Explained:
    """The effects on one `row` of a table, or else on a sample of its `n_rows`."""

    estimator: Any
    effects: "Effects"
    n_rows: int
    row: int | None

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        if self.row is None:
            return _drivers_object(self.effects, self.n_rows)
        return _row_object(self.effects, self.row)

    def rules(self) -> "list[Rule] | None":
        """A single tree's rules, or the one that the row meets; None for any other model."""
        if capabilities_of(self.estimator).shows != "one_tree":
            return None
        if self.row is None:
            return list(self.estimator.rules())
        with unwarned():
            [leaf] = self.estimator.apply(self.effects.probe.table)
        return [rule for rule in self.estimator.rules() if rule.leaf == leaf]


def explain(model: Path, data: Path, *, row: int | None = None, **reading: Any) -> Explained:
    """Which columns drive a saved model's predictions for the files, or for one row, counted from 1."""
    from sapwood.estimators.inspection.probing import probe_of
    from sapwood.explain.reasons import affordable_rows, effects_on
    from sapwood.files.paths import files_in
    from sapwood.table.frames import as_table
    from sapwood.workflow.blocks import feature_blocks
    from sapwood.workflow.tables import no_rows_error, read_options

    estimator = _opened(model)
    fitted, [target] = estimator.model_, estimator.model_.targets
    blocks = feature_blocks(fitted, files_in(data), read_options(keep_empty_rows=True, **reading))
    sample, chosen, n_rows = _sample_of(blocks, affordable_rows(fitted), row)
    if not n_rows:
        raise no_rows_error(data.name)
    if row is not None and chosen is None:
        raise SettingError(
            f"{option('row')} must be from 1 to {n_rows:,}, the rows of {data.name}, not {row}."
        )
    probe, _ = probe_of(estimator, sample if chosen is None else chosen)
    effects = effects_on(fitted, target, probe, replace(probe, table=as_table(sample)))
    return Explained(estimator, effects, n_rows, row)


def write_effects(
    model: Path,
    data: Path,
    out: Path,
    cluster: ClusterOptions,
    *,
    keep: ColumnNames = None,
    no_guard: bool = False,
    force: bool = False,
    **reading: Any,
) -> None:
    """Write every column's effect on every row, a block at a time."""
    from sapwood.files.paths import files_in
    from sapwood.files.writing import check_writable
    from sapwood.workflow.blocks import file_openers
    from sapwood.workflow.predictions import PredictOptions, predict_blocks, write_blocks
    from sapwood.workflow.tables import read_options

    fitted, files, request = _opened(model).model_, files_in(data), PredictOptions(explains=True)
    kind = result_kinds.effects([*as_names(keep), *result_kinds.columns_of(fitted)])
    check_destinations({"out": (out, kind)}, model, *files, force=force)
    check_writable(out)
    request.check_suits(fitted)
    openers = file_openers(fitted, files, read_options(keep_empty_rows=True, **reading), as_names(keep), out)
    with cluster.connect() as workers:
        blocks = predict_blocks(fitted, openers, request, workers)
        write_blocks(blocks, out, "Explaining", guard_formulas=not no_guard)


def _opened(model: Path) -> Any:
    estimator = sapwood.load(model)
    refuse_forecaster(type(estimator).__name__, model)
    if (count := len(estimator.model_.targets)) != 1:
        raise SapwoodError(f"This command explains one target, but the model has {count or 'none'}.")
    return estimator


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
        driver.column: {"average_effect": driver.size, "on": driver.towards}
        for driver in drivers_of(effects, len(effects.probe.schema.columns))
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
