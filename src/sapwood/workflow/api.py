"""`sapwood.train` and `sapwood.evaluate`.

The commands take their flags and help from these signatures and docstrings, so a new keyword here is also a
new flag. Heavy modules are imported inside the functions, which keeps `--help` quick.
"""

import datetime
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sapwood.runtime.clock import monotonic
from sapwood.runtime.errors import DataError, SettingError, warn
from sapwood.workflow.clusters import MAX_WORKERS, TIMEOUT, ClusterOptions
from sapwood.workflow.destinations import check_destinations
from sapwood.workflow.frontend import option
from sapwood.workflow.models import FittedModel, ModelSpec

if TYPE_CHECKING:
    from sapwood.workflow.results import Evaluation

ColumnNames = str | Sequence[str] | None
Span = str | float | datetime.timedelta | None
MetricName = str | Callable[..., Any] | None
ClassLabel = str | int | float | bool | None
OptionalPath = str | os.PathLike[str] | None

_NOT_MODELS = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".html")
_RANGES = {
    "seed": (numbers.Integral, -1, 2**32, "a whole number from 0 to 2**32 - 1"),
    "workers": (numbers.Integral, 0, MAX_WORKERS + 1, f"a whole number from 1 to {MAX_WORKERS}"),
    "time_limit": (numbers.Real, 0, math.inf, "a number of seconds above 0"),
    "timeout": (numbers.Real, 0, math.inf, "a number of seconds above 0"),
}


def train(
    data: Any,
    target: str,
    *,
    model: Any = "auto",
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
    metric: MetricName = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    set: Mapping[str, Any] | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    checkpoint: OptionalPath = None,
    no_score: bool = False,
    report: OptionalPath = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = TIMEOUT,
    pos_label: ClassLabel = None,
    threshold: float | str | None = None,
    gain: float | None = None,
    cost: float | None = None,
    calibrate: bool = False,
    **reading: Any,
) -> "Evaluation":
    """Learn to predict one column of a table, and score the model on held-out rows.

    There are two fits. The first holds out a fifth of the rows and is scored on them. The second uses all
    rows, and is the model returned. Every split follows the copies or the dates that would make a random one
    flatter the model. Rows with a missing target or a weight of zero are dropped, with a warning.
    Boosting reads large files a piece at a time. This is the work of `sapwood train`.

    Parameters
    ----------
    data : path, list of paths or frame
        A CSV, TSV, Parquet, xlsx or JSON Lines file, a folder or a glob; or a pandas, polars or Arrow table.
    target : str
        The column to predict.
    model : str or estimator, default "auto"
        "auto", "tree", "optimal-tree", "forest", "extra-trees", "bagging", "adaboost", "boosting",
        "transformer" or "sequence". Or a Sapwood estimator, which is cloned and left as it is.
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
    metric : str or callable, optional
        What stops boosting, in place of its loss: a scikit-learn scorer's name, such as "roc_auc".
    offset : str, optional
        The column that auto or boosting adds to each row's raw score.
    exposure : str, optional
        The column that multiplies each prediction, such as the years insured, for a loss such as poisson.
    query : str, optional
        To learn a ranking: the column whose rows are ranked against each other. The target is the relevance.
    event : str, optional
        To learn survival: the column that is 1 where the event happened, else 0. The target is the time.
    set : dict, optional
        Arguments of the estimator, such as `{"learning_rate": 0.05}`.
    seed : int, default 0
        Chooses the held-out rows, and the model's random draws unless it has a random_state.
    time_limit : float, optional
        The seconds that training may take, for auto, the optimal tree and the transformers.
    checkpoint : str or path, optional
        A file in which auto or boosting keeps its progress. If training is killed, run it again to resume.
    no_score : bool, default False
        Skip the fit on part of the rows that gives the score, which about halves the time.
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
    >>> result = sapwood.train(table, target="sold", model="tree")
    >>> result.metrics["accuracy"] > result.baseline["accuracy"]
    True
    >>> result.model.predict_one({"size": 90})
    'yes'
    """
    keywords, start = dict(locals()), monotonic()
    _check_ranges(keywords)
    _check_column_names(keywords)
    spec, cluster = ModelSpec.of(model, set or {}, task), ClusterOptions(workers, scheduler, timeout)
    spec = spec.for_inputs(keywords)
    spec.check_takes(keywords)
    spec = spec.stopped_by(metric)
    if not (isinstance(split, str) and split in ("auto", "random")):
        raise SettingError(f"{option('split')} is 'auto' or 'random', not {split!r}.")
    if report is not None and no_score:
        raise SettingError(
            f"{option('report')} describes the held-out rows, so it cannot go with {option('no_score')}."
        )

    from sapwood.data.gaps import read_gap
    from sapwood.data.roles import ROLES
    from sapwood.workflow.columns import ColumnOptions
    from sapwood.workflow.decisions import DecisionOptions
    from sapwood.workflow.fitting import Fitter, open_checkpoint, open_training
    from sapwood.workflow.frames import numeric_categories
    from sapwood.workflow.results import Evaluation
    from sapwood.workflow.tables import files_of, open_frame, read_options

    decision = DecisionOptions(pos_label, threshold, gain, cost, bool(calibrate))
    decision.check(no_score)
    categorical = _names(categorical) + _names(reading.pop("as_text", None))  # as `read_table` calls it
    files, options = files_of(data), read_options(keywords, **reading)
    check_destinations({"out": out, "report": report, "checkpoint": checkpoint}, *files)
    if out is not None and Path(out).suffix.lower() in _NOT_MODELS:
        raise SettingError(f"{option('out')} is where the model goes, so name a .sapwood file, not {out}.")
    source = files or open_frame(data, options)
    declared = [name for name in numeric_categories(data) if name != target or spec.task != "regression"]
    by_role = {role: str(keywords[role]) for role in ROLES if keywords[role] is not None}
    columns = ColumnOptions(
        str(target),
        by_role,
        _names(ignore),
        categorical + declared,
        spec.task,
        _names(text),
        gap=read_gap(gap, time),
    )
    identity = columns, seed, options, split
    progress = open_checkpoint(Path(checkpoint), source, spec, *identity) if checkpoint else None
    deadline = None if time_limit is None else start + time_limit

    with open_training(source, columns, spec, options, cluster) as training:
        fitter = Fitter(spec, training, int(seed), progress, deadline, decision, split == "auto")
        scoring = None if no_score else fitter.fit_and_score()
        if scoring is None and report is not None:
            raise DataError("There are too few rows to hold any out, so there can be no report.")
        if scoring is None and not no_score:
            warn("There are too few rows to hold any out, so the model is not scored.")
        fitted = fitter.fit_on_all(scoring)
        if out is not None:
            fitted.estimator.save(out)
    if progress is not None:
        progress.remove()
    fitter.warn_of(scoring)

    facts = {
        "target": training.roles.target,
        "rows": len(training.rows),
        "held_out_rows": len(scoring.examples) if scoring else 0,
        "held_out_by": fitter.split.ordering if scoring else None,
        "scored_on": scoring and scoring.label(fitter.structure.facts()["entity"]),
        "found": fitter.structure.facts(),
        "new_entities": fitter.entity_facts(scoring),
        "model_file": None if out is None else os.fspath(out),
    }
    if hasattr(fitted.estimator, "leaderboard_"):
        facts["leaderboard"] = fitted.estimator.leaderboard_
    result = Evaluation(fitted, scoring, _name_of(data, files), facts)
    if report is not None:
        result.report(report)
    return result


def evaluate(
    model: Any,
    data: Any,
    *,
    target: str | None = None,
    weight: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    report: OptionalPath = None,
    pos_label: ClassLabel = None,
    threshold: float | None = None,
    gain: float | None = None,
    cost: float | None = None,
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
    weight : str, optional
        The column that says how much each row counts, if not named as in training.
    offset : str, optional
        The column of offsets, if not named as in training.
    exposure : str, optional
        The column of exposures, if not named as in training.
    query : str, optional
        For a ranker, the column of queries, if not named as in training.
    event : str, optional
        For a survival model, the column of events, if not named as in training.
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
    _check_column_names(keywords)

    from sapwood.explain.drift import drift_if_summarised
    from sapwood.workflow.evaluation import score_table
    from sapwood.workflow.results import Evaluation
    from sapwood.workflow.tables import files_of, open_files, open_frame, read_options

    files, options, fitted = files_of(data), read_options(keywords, **reading), FittedModel(model)
    fitted.read_offsets_from(offset, exposure)
    fitted.override(pos_label, threshold, gain, cost)
    check_destinations({"report": report}, *files, *([Path(fitted.path)] if fitted.path else []))
    table = (
        open_files(files, options, fitted.predictor) if files else open_frame(data, options, fitted.predictor)
    )
    scoring = score_table(fitted, table, keywords)
    facts = {"target": scoring.examples.y.name, "rows": len(scoring.examples)}
    drift = drift_if_summarised(fitted.predictor, scoring.examples.X)
    result = Evaluation(fitted, scoring, _name_of(data, files), facts | {"drift": drift})
    if report is not None:
        result.report(report)
    return result


def _check_ranges(keywords: Mapping[str, Any]) -> None:
    for name, (kind, above, below, allowed) in _RANGES.items():
        value: Any = keywords[name]
        if value is None and name in ("workers", "time_limit"):
            continue
        if not (issubclass(type(value), kind) and above < value and (value < below or below == math.inf)):
            raise SettingError(f"{name} must be {allowed}, not {value!r}.")


def _check_column_names(keywords: Mapping[str, Any]) -> None:
    from sapwood.data.roles import ROLES

    for name in ("target", *ROLES):
        if _is_several(value := keywords.get(name)):
            raise SettingError(
                f"{option(name)} takes the name of one column of the table, not a {type(value).__name__}. "
                "An estimator's own fit takes values, or several targets."
            )


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _names(names: Any) -> list[str]:
    return [] if names is None else list(map(str, names if _is_several(names) else [names]))


def _name_of(data: Any, files: list[Path]) -> str | None:
    """What a report calls the table; None for a frame."""
    if isinstance(data, str | os.PathLike):
        return Path(data).name
    return files[0].name + " and the rest" * (len(files) > 1) if files else None
