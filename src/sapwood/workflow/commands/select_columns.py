"""`sapwood.select_columns`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from sapwood.estimators.families import MODELS
from sapwood.runtime.errors import SettingError, folded
from sapwood.workflow.commands.keywords import CellValue, ColumnNames, Span, read_fold_count
from sapwood.workflow.commands.recipe import with_recipe_of
from sapwood.workflow.commands.train import checked_model, default_keywords, model_and_columns
from sapwood.workflow.models import OpenedModel

if TYPE_CHECKING:
    from sapwood.workflow.column_selection import ColumnSelection


def select_columns(
    model: Any,
    data: Any,
    target: str | None = None,
    *,
    cv: int = 5,
    task: Literal["classification", "regression"] | None = None,
    ignore: ColumnNames = None,
    categorical: ColumnNames = None,
    text: ColumnNames = None,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    gap: Span = None,
    split: Literal["auto", "random"] | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    event_value: CellValue = None,
    set: Mapping[str, Any] | None = None,
    seed: int | None = None,
    **reading: Any,
) -> "ColumnSelection":
    """Find the fewest columns whose score is within one standard error of the best.

    The least important columns are dropped step by step, and the model is fitted again at each step. Each
    fold does this without its held-out rows, so as not to flatter the score. It takes some dozens
    of fits, and holds the table in memory. This is the work of `sapwood select-columns`.

    Parameters
    ----------
    model : str, path or estimator
        A name as in `train`, an estimator, or a model file. A fitted model gives its recipe and its columns.
    data : path, list of paths or frame
        A table with the columns and the target, as in `train`.
    target : str, optional
        The column to predict, unless the model names it.
    cv : int, default 5
        The number of folds.
    task : {"classification", "regression"}, optional
        The task, if not the one that the target's values suggest.
    ignore : str or list of str, optional
        Columns to leave out from the start.
    categorical : str or list of str, optional
        Columns whose values are categories, though they look like numbers or dates.
    text : str or list of str, optional
        Columns of free text whose words a tree model learns from.
    weight : str, optional
        The column that says how much each row counts.
    group : str, optional
        The column whose rows belong together. Groups are held out whole.
    time : str, optional
        The column of dates or numbers that orders the rows. Each fold learns from earlier ones.
    gap : number, duration or str, optional
        The time left out before the held-out rows, such as "7d".
    split : {"auto", "random"}, optional
        Unless "random", the folds follow any copied rows, or a date that orders the rows.
    offset : str, optional
        The column that is added to each row's raw score. It is always kept.
    exposure : str, optional
        The column that multiplies each prediction. It is always kept.
    query : str, optional
        For a ranking, the column whose rows are ranked against each other.
    event : str, optional
        For survival, the column that is 1 where the event happened.
    event_value : str or number, optional
        What the event's column holds where it happened, if not 1.
    set : dict, optional
        Arguments of the estimator, such as `{"learning_rate": 0.05}`.
    seed : int, optional
        Chooses the folds, and the model's random draws unless it has a random_state.
    **reading
        How to read the files, as in `read_table`: `sheet`, `separator`, `decimal`, `missing` and so on.

    Returns
    -------
    ColumnSelection
        It has `columns`, `dropped`, `score`, `standard_error`, `score_of_all`, and `ignore` to give `train`.

    Examples
    --------
    >>> import sapwood
    >>> size = [10, 25, 60, 75, 90] * 12
    >>> table = {"size": size, "floor": [1, 2, 3] * 20, "sold": [own > 30 for own in size]}
    >>> sapwood.select_columns("tree", table, target="sold", cv=3).columns
    ['size']
    """
    given = {name: value for name, value in locals().items() if value is not None and name != "reading"}
    if isinstance(model, os.PathLike) or (isinstance(model, str) and model not in MODELS and _is_file(model)):
        given["model"] = OpenedModel(model).estimator
    defaults = default_keywords()
    keywords = defaults | with_recipe_of(given | reading | {"cv": cv})
    n_folds, spec = read_fold_count(cv), checked_model(keywords)
    if spec.capabilities.reads_sequences:
        raise SettingError("A sequence model reads its columns as one input, so none can be left out.")

    from sapwood.workflow.column_selection import ColumnSelection
    from sapwood.workflow.tables import files_of, open_files, open_frame, read_options
    from sapwood.workflow.training.decisions import DecisionOptions
    from sapwood.workflow.training.elimination import eliminate
    from sapwood.workflow.training.fitting import Fitter
    from sapwood.workflow.training.folds import N_FOLDS
    from sapwood.workflow.training.training_data import load_training

    spec, columns = model_and_columns(spec, keywords, keywords.pop("as_text", None))
    how_to_read = {
        name: own for name, own in keywords.items() if name in reading or name not in (*defaults, "data")
    }
    files, options = files_of(data), read_options(given, **how_to_read)
    table = open_files(files, options) if files else open_frame(data, options)
    training = load_training(table, columns, options, False, None)
    features = allowed = list(training.roles.features)
    if (like := keywords["like"]) is not None and like.schema_.named:
        known = {folded(column.name) for column in like.schema_.columns}
        allowed = [name for name in features if folded(name) in known]
    fitter = Fitter(spec, training, int(keywords["seed"]), None, None, DecisionOptions(keywords["pos_label"]))
    found = eliminate(fitter, n_folds or N_FOLDS, allowed)
    fitter.warn_of(None)

    kept = [*found.columns, training.roles.offset, training.roles.exposure]
    return ColumnSelection(
        columns=found.columns,
        dropped=[name for name in allowed if name not in kept],
        ignore=[*training.options.ignore, *(name for name in features if name not in kept)],
        metric=found.score.name,
        score=found.score.value,
        standard_error=found.score.standard_error,
        score_of_all=found.score_of_all.value,
        path=[
            {"n_columns": size, "score": score.value, "standard_error": score.standard_error}
            for size, score in found.path.items()
        ],
        scored_on=found.scored_on,
    )


def _is_file(text: str) -> bool:
    """Or else a slip in a model's name."""
    return os.path.exists(text) or not text.replace("-", "").isalpha()
