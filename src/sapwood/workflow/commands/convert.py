"""The work of `sapwood convert`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sapwood.workflow import result_kinds
from sapwood.workflow.destinations import check_destinations

if TYPE_CHECKING:
    import polars as pl

    from sapwood.workflow.tables import InputFile


def convert(
    model: Path,
    out: Path,
    *,
    data: Path | None = None,
    classes: list[Any] | None = None,
    target: str | None = None,
    force: bool = False,
    **reading: Any,
) -> Any:
    """`sapwood.convert` from file to file. Returns the estimator that it saved."""
    from sapwood.estimators import converted
    from sapwood.workflow.tables import files_of, open_files, read_options

    kind = result_kinds.CONVERTED_MODEL if target is None else result_kinds.model_of(target)
    check_destinations({"out": (out, kind)}, model, *filter(None, [data]), force=force)
    rows = None
    if data is not None:
        table = open_files(files_of(data), read_options(keep_empty_rows=True, **reading))
        rows = {name: _as_trained_on(table, name) for name in table.source.frame.columns if name != target}
    estimator = converted.convert(model, rows, classes=classes, target=target)
    estimator.save(out)
    return estimator


def _as_trained_on(table: "InputFile", name: str) -> "pl.Series":
    """Plain numbers and booleans are typed. Other libraries know the rest as written, even `NA` or `1.50`."""
    import polars as pl

    from sapwood.workflow.tables import typed_if_lossless

    typed, written = table.read(name), table.as_written(name, typed_output=False)
    is_plain = typed_if_lossless(written.filter(typed.is_not_null())).dtype.is_numeric()
    return typed if is_plain or typed.dtype == pl.Boolean else written
