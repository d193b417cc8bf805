"""`sapwood.train`."""

import functools
import inspect
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sapwood.runtime.clock import monotonic
from sapwood.runtime.errors import DataError, SettingError, warn
from sapwood.workflow import result_kinds
from sapwood.workflow.clusters import TIMEOUT, ClusterOptions
from sapwood.workflow.commands.keywords import (
    CellValue,
    ClassLabel,
    ColumnNames,
    FoldCount,
    MetricName,
    OptionalPath,
    Span,
    as_names,
    check_column_names,
    check_ranges,
    read_fold_count,
    table_name,
)
from sapwood.workflow.commands.recipe import (
    IfPresent,
    following_recipes,
    recipe_of,
    run_facts,
    warn_of_other_columns,
)
from sapwood.workflow.destinations import check_destinations, check_model_name
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.models import ModelSpec, OpenedModel

if TYPE_CHECKING:
    from sapwood.workflow.results import Evaluation
    from sapwood.workflow.training.columns import ColumnOptions


@following_recipes
def train(
    data: Any,
    target: str | None = None,
    *,
    model: Any = "auto",
    like: Any = None,
    out: OptionalPath = None,
    task: Literal["classification", "regression"] | None = None,
    ignore: ColumnNames = None,
    categorical: ColumnNames = None,
    text: ColumnNames = None,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    gap: Span = None,
    split: Literal["auto", "random"] = "auto",
    cv: FoldCount = None,
    oof: OptionalPath = None,
    metric: MetricName = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    event_value: CellValue = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    effort: Literal["low", "normal", "high"] | None = None,
    time_limit: float | None = None,
    checkpoint: OptionalPath = None,
    no_score: bool = False,
    by: ColumnNames = None,
    report: OptionalPath = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = TIMEOUT,
    pos_label: ClassLabel = None,
    threshold: float | str | None = None,
    gain: float | None = None,
    cost: float | None = None,
    calibrate: bool = False,
    force: bool = False,
    **reading: Any,
) -> "Evaluation":
    """Learn to predict one column of a table, and score the model on held-out rows.

    A first fit holds out a fifth of the rows and is scored on them. A second uses all rows, and is the model
    returned. A small table is cross-validated instead, and one so long that 4% of it give a steady score is
    fitted once, on the rest.
    Every split follows the copies or the dates that would make a random one flatter the model.
    Rows with a missing target or a weight of zero are dropped, with a warning.
    Boosting reads large files a piece at a time. This is the work of `sapwood train`.

    Parameters
    ----------
    data : path, list of paths or frame
        A CSV, TSV, Parquet, Arrow, Feather, xlsx or JSON Lines file, a folder or a glob; or a pandas, polars
        or Arrow table.
    target : str
        The column to predict, unless a recipe names it.
    model : str or estimator, default "auto"
        "auto", "tree", "optimal-tree", "additive", "forest", "extra-trees", "bagging", "adaboost",
        "boosting", "transformer" or "sequence". Or a Sapwood estimator, which is cloned and left as it is.
        If it was fitted to this target, its recipe and threshold hold too.
    like : estimator, str or path, optional
        A model that train made, whose recipe is repeated. Anything given beside it takes precedence.
    out : str or path, optional
        Where to save the model. By default it is not saved.
    task : {"classification", "regression"}, optional
        The task, if not the one that the target's values suggest.
    ignore : str or list of str, optional
        Columns to leave out.
    categorical : str or list of str, optional
        Columns whose values are categories, though they look like numbers or dates.
    text : str or list of str, optional
        Columns of free text whose words a tree model learns from, or "auto" for all that look like prose.
    weight : str, optional
        The column that says how much each row counts.
    group : str, optional
        The column whose rows belong together, such as a patient's. Groups are held out whole.
    time : str, optional
        The column of dates or numbers that orders the rows. The latest are held out.
    gap : number, duration or str, optional
        The time left out before the held-out rows, such as "7d" or "12h". For dates, a bare number is days.
    split : {"auto", "random"}, default "auto"
        "auto" looks for copied rows, a date that orders the rows, and repeated entities. "random" does not.
    cv : int or "holdout", optional
        The number of folds to cross-validate in, or "holdout" for one split. By default, a table too small
        for a steady fifth is cross-validated.
    oof : str or path, optional
        A table file to write each row's out-of-fold prediction to. It implies cross-validation.
    metric : str or callable, optional
        What weighs auto's members, or stops boosting: a scikit-learn scorer's name, such as "roc_auc".
    offset : str, optional
        The column that auto, boosting or an additive model adds to each row's raw score.
    exposure : str, optional
        The column that multiplies each prediction, such as the years insured, for a loss such as poisson.
    query : str, optional
        To learn a ranking: the column whose rows are ranked against each other. The target is the relevance.
    event : str, optional
        To learn survival: the column that is 1 where the event happened, else 0. The target is the time.
    event_value : str or number, optional
        What the event's column holds where it happened, such as 2 or "dead". Any other value is censored.
    set : dict, optional
        Arguments of the estimator, such as `{"learning_rate": 0.05}`.
    seed : int, default 0
        Chooses the held-out rows, and the model's random draws unless it has a random_state.
    effort : {"low", "normal", "high"}, optional
        How much time auto spends on accuracy. "high" takes up to ten times as long as "normal", the default.
    time_limit : float, optional
        The seconds that training may take, for auto, the optimal tree and the transformers.
    checkpoint : str or path, optional
        A file in which auto or boosting keeps its progress. If training is killed, run it again to resume.
    no_score : bool, default False
        Fit only on all the rows, and give no score. This about halves the time, except on a long table.
    by : str or list of str, optional
        Columns in each of whose levels or bands to score the model too. They may be ignored ones.
    report : str or path, optional
        An HTML file to write, which shows how good the model is and why.
    workers : int, optional
        Start this many worker processes on this machine.
    scheduler : str, optional
        The address of a running Dask scheduler, such as "tcp://host:8786".
    timeout : float, default 120
        The seconds to wait for a scheduler, or while there are no workers.
    pos_label : class label, optional
        Of two classes, the one that the threshold, scores and explanations refer to. By default 1, True or
        "yes", and of other labels the rarer.
    threshold : float or str, optional
        The probability from which the positive class is predicted, in place of 0.5. Or a goal: "f1",
        "recall=0.8" or "precision=0.5". Half the held-out rows then choose it, and the others are scored.
    gain : float, optional
        What a true positive earns, net. With a cost and no threshold, the most profitable one is chosen.
    cost : float, optional
        What a false positive costs.
    calibrate : bool, default False
        Recalibrate the probabilities of two classes, on half the held-out rows.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    **reading
        How to read the files, as in `read_table`: `sheet`, `separator`, `decimal`, `missing` and so on.

    Returns
    -------
    Evaluation
        It has `model`, the dicts `metrics`, `standard_errors` and `baseline`, `report()` and `to_dict()`.
        After cross-validation, `out_of_fold` is a frame like that of `predict`.

    Examples
    --------
    >>> import sapwood
    >>> table = {"size": [10, 25, 60, 75, 90] * 20, "sold": ["no", "no", "yes", "yes", "yes"] * 20}
    >>> result = sapwood.train(table, target="sold", model="tree")
    >>> result.metrics["accuracy"] > result.baseline["accuracy"]
    True
    >>> result.model.predict_one({"size": 90})
    'yes'
    """
    keywords, start = dict(locals()), monotonic()
    given_spec, cluster = checked_model(keywords), ClusterOptions(workers, scheduler, timeout)
    if (report is not None or as_names(by)) and no_score:
        asked = option("by" if report is None else "report")
        raise SettingError(f"{asked} describes the held-out rows, so it cannot go with {option('no_score')}.")

    from sapwood.files.writing import check_writable, write_table
    from sapwood.model.additive.scorer import AdditiveScorer
    from sapwood.model.additive.summary import additive_facts
    from sapwood.workflow.frames import is_pandas
    from sapwood.workflow.results import Evaluation
    from sapwood.workflow.tables import files_of, keep_markers, open_frame, read_options
    from sapwood.workflow.training.cross_validation import out_of_fold_frame, with_index_of
    from sapwood.workflow.training.decisions import DecisionOptions
    from sapwood.workflow.training.fitting import Fitter
    from sapwood.workflow.training.opening import open_training
    from sapwood.workflow.training.resuming import open_checkpoint

    also_categorical = reading.pop("as_text", None)  # as `read_table` calls it
    spec, columns = model_and_columns(given_spec, keywords, also_categorical)
    columns = replace(columns, by=as_names(by))
    folds = _folds_wanted(cv, oof, no_score)
    decision = DecisionOptions(pos_label, threshold, gain, cost, bool(calibrate), like is not None)
    decision.check(no_score)
    files, options = files_of(data), read_options(keywords, **reading)
    as_read = {
        "categorical": columns.categorical,
        "missing": options.missing,
        "cv": None if cv is None else folds,
    }
    recipe = recipe_of(keywords | reading | as_read, default_keywords(), given_spec)
    outputs = {
        "out": (out, result_kinds.model_of(str(target))),
        "report": (report, result_kinds.REPORT),
        "oof": (oof, result_kinds.predictions(())),
        "checkpoint": (checkpoint, result_kinds.CHECKPOINT),
    }
    check_destinations(outputs, *files, force=force)
    check_model_name("out", out)
    if oof is not None:
        check_writable(oof)
        options = replace(options, keep_empty_rows=True)  # so that the two files' lines match
    source = files or open_frame(data, options)
    identity = columns, seed, options, folds
    progress = open_checkpoint(Path(checkpoint), source, spec, *identity) if checkpoint else None
    deadline = None if time_limit is None else start + time_limit

    with open_training(source, columns, spec, options, cluster, folds not in (None, "holdout")) as training:
        if oof is not None:
            check_writable(oof, training.n_given)
        if like is not None:
            warn_of_other_columns(like.model_, training.roles.features, training.columns)
        fitter = Fitter(spec, training, int(seed), progress, deadline, decision)
        if (series := fitter.structure.series) and isinstance(data, str | os.PathLike):
            frontend.get().note(series.advice(os.fspath(data), training.roles.target, reading))
        scoring = None if no_score else fitter.fit_and_score(folds)
        if scoring is None and report is not None:
            raise DataError("There are too few rows to hold any out, so there can be no report.")
        if scoring is None and not no_score:
            warn("There are too few rows to hold any out, so the model is not scored.", kind="not_scored")
        fitted = fitter.final_model(scoring)
        keep_markers(fitted.estimator, training.formats)
        fitted, facts = OpenedModel(fitted.estimator), fitter.facts(scoring)
        fitted.predictor.facts.recipe = recipe
        fitted.predictor.facts.run = run_facts(fitted.predictor, files, facts)
        if out is not None:
            fitted.estimator.save(out)
        if scoring is not None and training.options.by:
            facts["segments"] = scoring.segments(training.segment_columns(scoring.examples))
    if progress is not None:
        progress.remove()
    fitter.warn_of(scoring)

    facts["model_file"] = None if out is None else os.fspath(out)
    facts |= additive_facts(fitted.predictor)
    if spec.capabilities.tunes_itself:
        facts["leaderboard"] = fitted.estimator.leaderboard_
    is_additive = isinstance(fitted.predictor.scorer, AdditiveScorer)
    boosting = functools.partial(fitter.score_default_boosting, folds) if is_additive else None
    result = Evaluation(fitted, scoring, table_name(data, files), facts, boosting)
    if scoring is not None and fitter.cross_validation is not None:
        frame = out_of_fold_frame(scoring, training.n_given)
        result.out_of_fold = with_index_of(data, frame) if is_pandas(data) else frame
        if oof is not None:
            write_table(frame, oof)
            frontend.get().note(f"Wrote the out-of-fold predictions to {oof}")
    if report is not None:
        result.report(report, force=force)
    return result


def default_keywords() -> dict[str, Any]:
    parameters = inspect.signature(train).parameters.values()
    return {own.name: own.default for own in parameters if own.default is not own.empty}


def checked_model(keywords: Mapping[str, Any]) -> ModelSpec:
    """The model that these keywords of `train` ask for. No heavy module is loaded to refuse them."""
    if keywords["target"] is None:
        raise SettingError(
            f"Name the column to predict in {option('target')}, or an earlier model in {option('like')}."
        )
    check_ranges(keywords)
    check_column_names(keywords)
    spec = ModelSpec.of(keywords["model"], keywords["set"] or {}, keywords["task"]).for_inputs(keywords)
    spec.check_takes(keywords)
    if not (isinstance(split := keywords["split"], str) and split in ("auto", "random")):
        raise SettingError(f"{option('split')} is 'auto' or 'random', not {split!r}.")
    if keywords["event_value"] is not None and keywords["event"] is None:
        raise SettingError(f"{option('event_value')} goes with {option('event')}, which names its column.")
    return spec


def model_and_columns(
    given: ModelSpec, keywords: Mapping[str, Any], also_categorical: ColumnNames = None
) -> tuple[ModelSpec, "ColumnOptions"]:
    """The model with its metric and its task, and what these keywords of `train` say of the columns."""
    from sapwood.data.gaps import read_gap
    from sapwood.data.roles import ROLES
    from sapwood.workflow.frames import numeric_categories
    from sapwood.workflow.training.columns import ColumnOptions
    from sapwood.workflow.training.tasks import settled_task

    spec = given.judged_by(keywords["metric"]).with_effort(keywords["effort"])
    target = keywords["target"]
    spec = replace(spec, task=settled_task(spec, keywords["exposure"]))
    declared = [
        name for name in numeric_categories(keywords["data"]) if name != target or spec.task != "regression"
    ]
    return spec, ColumnOptions(
        str(target),
        {role: str(keywords[role]) for role in ROLES if keywords[role] is not None},
        as_names(keywords["ignore"]),
        as_names(keywords["categorical"]) + as_names(also_categorical) + declared,
        spec.task,
        as_names(keywords["text"]),
        gap=read_gap(keywords["gap"], keywords["time"]),
        event_value=None if keywords["event_value"] is None else str(keywords["event_value"]),
        finds_structure=keywords["split"] == "auto",
        ignores_if_present=isinstance(keywords["ignore"], IfPresent),
    )


def _folds_wanted(cv: Any, oof: OptionalPath, no_score: bool) -> int | str | None:
    """A number of folds, "folds" for the usual ones, "holdout", or None to let the table's size decide."""
    if no_score and (cv is not None or oof is not None):
        raise SettingError(f"{option('oof' if cv is None else 'cv')} cannot go with {option('no_score')}.")
    if not (isinstance(cv, str) and cv == "holdout"):
        return read_fold_count(cv) or (None if oof is None else "folds")
    if oof is not None:
        raise SettingError(f"{option('oof')} needs folds, so it cannot go with {option('cv', 'holdout')}.")
    return cv
