"""`sapwood.evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sapwood.workflow import result_kinds
from sapwood.workflow.commands.keywords import (
    CellValue,
    ClassLabel,
    ColumnNames,
    OptionalPath,
    as_names,
    check_column_names,
    table_name,
)
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.models import OpenedModel

if TYPE_CHECKING:
    from sapwood.workflow.results import Evaluation


def evaluate(
    model: Any,
    data: Any,
    *,
    target: str | None = None,
    by: ColumnNames = None,
    weight: str | None = None,
    group: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    event_value: CellValue = None,
    report: OptionalPath = None,
    pos_label: ClassLabel = None,
    threshold: float | None = None,
    gain: float | None = None,
    cost: float | None = None,
    force: bool = False,
    **reading: Any,
) -> "Evaluation":
    """Score a fitted model on a table that holds the true labels. This is the work of `sapwood evaluate`.

    Parameters
    ----------
    model : estimator, str or path
        A fitted Sapwood classifier or regressor of one target, or the file that it was saved to.
    data : path, list of paths or frame
        A table with the model's columns and its target. Rows that it was trained on flatter the score.
    target : str, optional
        The column of true labels, if not named as in training.
    by : str or list of str, optional
        Columns in each of whose levels or bands to score the model too. They need not be features.
    weight : str, optional
        The column that says how much each row counts, if not named as in training.
    group : str, optional
        The column whose rows are not independent, such as a patient's, if not named as in training.
    offset : str, optional
        The column of offsets, if not named as in training.
    exposure : str, optional
        The column of exposures, if not named as in training.
    query : str, optional
        For a ranker, the column of queries, if not named as in training.
    event : str, optional
        For a survival model, the column of events, if not named as in training.
    event_value : str or number, optional
        What that column holds where the event happened, if not what it held in training.
    report : str or path, optional
        An HTML file to write, which shows how good the model is and why.
    pos_label : class label, optional
        Of two classes, the one that the scores refer to, in place of the model's own.
    threshold : float, optional
        The probability from which the positive class is predicted, in place of the model's own.
    gain : float, optional
        What a true positive earns, net. With a cost, it adds the profit to the scores.
    cost : float, optional
        What a false positive costs.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    **reading
        How to read the files, as in `read_table`: `sheet`, `separator`, `decimal`, `missing` and so on.

    Returns
    -------
    Evaluation
        It has `model`, the dicts `metrics`, `standard_errors` and `baseline`, `report()` and `to_dict()`.

    Examples
    --------
    >>> import sapwood
    >>> table = {"size": [10, 25, 60, 75, 90] * 20, "sold": ["no", "no", "yes", "yes", "yes"] * 20}
    >>> model = sapwood.train(table, target="sold", model="tree").model
    >>> new = {"size": [5, 70, 80, 95], "sold": ["no", "no", "yes", "yes"]}
    >>> sapwood.evaluate(model, new).metrics["accuracy"]
    0.75
    """
    keywords = dict(locals())
    check_column_names(keywords)

    from sapwood.explain.drift import drift_if_summarised
    from sapwood.workflow.evaluation import score_table, segment_columns
    from sapwood.workflow.results import Evaluation
    from sapwood.workflow.tables import files_of, open_files, open_frame, read_options

    files, options, fitted = files_of(data), read_options(keywords, **reading), OpenedModel(model)
    fitted.read_offsets_from(offset, exposure)
    fitted.override(pos_label, threshold, gain, cost)
    inputs = [*files, *([Path(fitted.path)] if fitted.path else [])]
    check_destinations({"report": (report, result_kinds.REPORT)}, *inputs, force=force)
    table = (
        open_files(files, options, fitted.predictor) if files else open_frame(data, options, fitted.predictor)
    )
    names = table.column_names(as_names(by))
    scoring = score_table(fitted, table, keywords)
    facts: dict[str, Any] = {"target": scoring.examples.y.name, "rows": len(scoring.examples)}
    drift = drift_if_summarised(fitted.predictor, scoring.examples.X)
    if names:
        facts["segments"] = scoring.segments(segment_columns(table, names, scoring))
    result = Evaluation(fitted, scoring, table_name(data, files), facts | {"drift": drift})
    if report is not None:
        result.report(report, force=force)
    return result
