"""`sapwood.compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sapwood.runtime.errors import SettingError, folded
from sapwood.workflow import result_kinds
from sapwood.workflow.commands.keywords import (
    CellValue,
    ClassLabel,
    OptionalPath,
    check_column_names,
    table_name,
)
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.frontend import option
from sapwood.workflow.models import OpenedModel

if TYPE_CHECKING:
    from sapwood.table.target import Target
    from sapwood.workflow.comparison import Comparison


def compare(
    champion: Any,
    challenger: Any,
    data: Any,
    *,
    target: str | None = None,
    metric: str | None = None,
    weight: str | None = None,
    group: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    event_value: CellValue = None,
    pos_label: ClassLabel = None,
    gain: float | None = None,
    cost: float | None = None,
    report: OptionalPath = None,
    force: bool = False,
    **reading: Any,
) -> "Comparison":
    """Say whether a new model is better than the present one. This is the work of `sapwood compare`.

    Both are scored on the same rows, so each difference is paired, and far surer than the two scores are.

    Parameters
    ----------
    champion : estimator, str or path
        The model in use, or the file that it was saved to.
    challenger : estimator, str or path
        The model that would replace it. It may read other columns.
    data : path, list of paths or frame
        A table with both models' columns and the target, of rows that neither was trained on.
    target : str, optional
        The column of true labels, if not named as in training.
    metric : str, optional
        The metric that decides. By default the profit if there is a gain, else the loss; for two classes
        the AUC goes first.
    weight : str, optional
        The column that says how much each row counts, if not named as in training.
    group : str, optional
        The column whose rows are not independent, such as a patient's, if not named as in training.
    offset : str, optional
        The column of offsets, if not named as in training.
    exposure : str, optional
        The column of exposures, if not named as in training.
    query : str, optional
        For rankers, the column of queries, if not named as in training.
    event : str, optional
        For survival models, the column of events, if not named as in training.
    event_value : str or number, optional
        What that column holds where the event happened, if not what it held in training.
    pos_label : class label, optional
        Of two classes, the one that the scores refer to, in place of the champion's.
    gain : float, optional
        What a true positive earns, net. Each model still decides by its own threshold.
    cost : float, optional
        What a false positive costs.
    report : str or path, optional
        An HTML file to write, with the verdict, the differences and the decisions that change.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    **reading
        How to read the files, as in `read_table`: `sheet`, `separator`, `decimal`, `missing` and so on.

    Returns
    -------
    Comparison
        It has `verdict`, the dicts `differences` and `standard_errors`, the frame `changed`, and `report()`.

    Examples
    --------
    >>> import sapwood
    >>> table = {"size": list(range(200)), "price": [size**2 for size in range(200)]}
    >>> stump = sapwood.train(table, target="price", model="tree", set={"max_depth": 1}).model
    >>> tree = sapwood.train(table, target="price", model="tree").model
    >>> sizes = [size + 0.5 for size in range(199)]
    >>> new = {"size": sizes, "price": [size**2 for size in sizes]}
    >>> sapwood.compare(stump, tree, new).verdict
    'better'
    """
    keywords = dict(locals())
    check_column_names(keywords)

    from sapwood.workflow.comparison import Comparison, on_equal_terms
    from sapwood.workflow.evaluation import score_table, shared_roles
    from sapwood.workflow.tables import files_of, open_files, open_frame, read_options

    files, options = files_of(data), read_options(keywords, **reading)
    old, new = models = OpenedModel(champion), OpenedModel(challenger)
    keywords["target"] = _shared_target(old.predictor.target, new.predictor.target, target)
    for fitted, other in (models, models[::-1]):
        # A model takes no offset that only its rival has.
        lacked = dict(other.predictor.schema.offsets).keys() - dict(fitted.predictor.schema.offsets).keys()
        fitted.read_offsets_from(
            *(None if kind in lacked else keywords[kind] for kind in ("offset", "exposure"))
        )
    inputs = [*files, *(Path(fitted.path) for fitted in models if fitted.path)]
    check_destinations({"report": (report, result_kinds.REPORT)}, *inputs, force=force)
    table = open_files(files, options, old.predictor) if files else open_frame(data, options, old.predictor)
    keywords |= shared_roles([old.predictor, new.predictor], table, keywords)
    scorings = score_table(old, table, keywords), score_table(new, table.as_read_by(new.predictor), keywords)
    pair = on_equal_terms(*scorings, pos_label, gain, cost)
    result = Comparison(scorings[0], pair, metric, table_name(data, files))
    if report is not None:
        result.report(report, force=force)
    return result


def _shared_target(old: "Target", new: "Target", given: str | None) -> str | None:
    if old.task != new.task:
        raise SettingError(
            f"The champion is for {old.task} and the challenger for {new.task}, so they cannot be compared."
        )
    if given is None and old.name and new.name and folded(old.name) != folded(new.name):
        raise SettingError(
            f"The champion predicts {old.name!r} and the challenger {new.name!r}. "
            f"If these are the same thing, name its column in {option('target')}."
        )
    return given or old.name or new.name
