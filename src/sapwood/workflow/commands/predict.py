"""`sapwood.predict`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sapwood.workflow import result_kinds
from sapwood.workflow.clusters import TIMEOUT, ClusterOptions
from sapwood.workflow.commands.keywords import (
    ColumnNames,
    OptionalPath,
    as_names,
    check_one_column_each,
    check_ranges,
)
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.models import OpenedModel

if TYPE_CHECKING:
    from sapwood.workflow.predictions import PredictedBlock


def predict(
    model: Any,
    data: Any,
    *,
    out: OptionalPath = None,
    keep: ColumnNames = None,
    interval: float | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    threshold: float | None = None,
    reasons: int | None = None,
    no_guard: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = TIMEOUT,
    force: bool = False,
    **reading: Any,
) -> Any:
    """Predict each row of a table, with class probabilities. This is the work of `sapwood predict`.

    Files are read a piece at a time, and each column as it was in training. Only the result is held whole.

    Parameters
    ----------
    model : estimator, str or path
        A fitted Sapwood model of one target, or the file that it was saved to. It is left as it is.
    data : path, list of paths or frame
        A CSV, Parquet, xlsx or other table file, a folder or a glob; or a pandas, polars or Arrow table.
    out : str or path, optional
        A .csv, .csv.gz, .tsv, .parquet, .feather or .xlsx file to write the result to as well.
    keep : str or list of str, optional
        Columns of the table to copy beside the predictions.
    interval : float, optional
        Add bounds, lower and upper, that hold this share of the true values, such as 0.9.
    offset : str, optional
        The column of offsets, if not named as in training.
    exposure : str, optional
        The column of exposures, if not named as in training.
    threshold : float, optional
        The probability from which the positive class is predicted, in place of the model's own.
    reasons : int, optional
        Add this many reasons to each row: the columns with the largest effects, and their values.
    no_guard : bool, default False
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    workers : int, optional
        Start this many worker processes on this machine.
    scheduler : str, optional
        The address of a running Dask scheduler, such as "tcp://host:8786".
    timeout : float, default 120
        The seconds to wait for a scheduler, or while there are no workers.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    **reading
        How to read the files, as in `read_table`: `sheet`, `separator`, `decimal`, `missing` and so on.

    Returns
    -------
    DataFrame
        A row for each row of `data`, in order: the kept columns, `prediction`, a classifier's
        `probability_CLASS` for each class, and any `lower`, `upper` and `reason_1`, `reason_2`, ...
        It is pandas, with the index of `data`, if that was pandas, and else polars.

    Examples
    --------
    >>> import sapwood
    >>> table = {"size": [10, 25, 60, 75, 90] * 20, "sold": ["no", "no", "yes", "yes", "yes"] * 20}
    >>> model = sapwood.DecisionTreeClassifier().fit({"size": table["size"]}, table["sold"])
    >>> result = sapwood.predict(model, {"id": ["a", "b"], "size": [5, 80]}, keep="id")
    >>> result.columns
    ['id', 'prediction', 'probability_no', 'probability_yes']
    >>> result.row(1)
    ('b', 'yes', 0.0, 1.0)
    """
    keywords = dict(locals())

    from sapwood.workflow.frames import is_pandas
    from sapwood.workflow.predictions import as_one_frame, beside_pandas, write_blocks

    if is_pandas(data) and out is None:
        keywords["keep"] = None  # they come from the frame itself, and may hold what polars cannot
    with predicted_blocks(model, data, keywords, reading) as stream:
        blocks = list(stream)
    if out is not None:
        write_blocks(blocks, Path(out), "Writing", guard_formulas=not no_guard)
    return beside_pandas(blocks, data, as_names(keep)) if is_pandas(data) else as_one_frame(blocks)


@contextmanager
def predicted_blocks(
    model: Any, data: Any, given: Mapping[str, Any], reading: Mapping[str, Any]
) -> Iterator[Iterator["PredictedBlock"]]:
    """The result of `predict` with the `given` keywords, a block at a time, for the caller to write."""
    from sapwood.files.writing import check_writable
    from sapwood.model.decision import with_decision
    from sapwood.workflow.blocks import file_openers, frame_openers
    from sapwood.workflow.predictions import PredictOptions, predict_blocks
    from sapwood.workflow.tables import files_of, read_options

    keywords = {**(predict.__kwdefaults__ or {}), **given}
    check_ranges(keywords)
    check_one_column_each(keywords, ["offset", "exposure"])
    cluster = ClusterOptions(keywords["workers"], keywords["scheduler"], keywords["timeout"])
    options = replace(read_options(keywords, **reading), keep_empty_rows=True)
    files, opened, keep = files_of(data), OpenedModel(model), as_names(keywords["keep"])
    kind = result_kinds.predictions([*keep, *result_kinds.columns_of(opened.predictor)])
    inputs = [*files, *([Path(opened.path)] if opened.path else [])]
    check_destinations({"out": (keywords["out"], kind)}, *inputs, force=keywords["force"])
    if (out := keywords["out"] and Path(keywords["out"])) is not None:
        check_writable(out)

    opened.read_offsets_from(keywords["offset"], keywords["exposure"])
    fitted = with_decision(opened.predictor, threshold=keywords["threshold"])
    request = PredictOptions(
        keywords["interval"],
        explains=keywords["reasons"] is not None,
        n_reasons=keywords["reasons"],
        n_jobs=getattr(model, "n_jobs", None),
    )
    request.check_suits(fitted)
    if files:
        openers = file_openers(fitted, files, options, keep, out)
    else:
        openers = frame_openers(fitted, data, options, keep, out, in_blocks=cluster.is_wanted)
    with cluster.connect() as workers:
        yield predict_blocks(fitted, openers, request, workers)
