"""`sapwood train`."""

import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from sapwood.cli import models, terminal
from sapwood.cli.arguments import FileFlags, Flag, check_destination
from sapwood.runtime.errors import DataError, SapwoodWarning, SettingError, counted, warn

if TYPE_CHECKING:
    from sapwood.cli.answers import Examples
    from sapwood.cli.tables import InputFile
    from sapwood.learn.scores import Score


def train(
    file: Path,
    /,
    *,
    target: str,
    model: Annotated[str, Parameter(help=f"One of: {', '.join(models.MODELS)}.")] = models.DEFAULT_MODEL,
    out: Path | None = None,
    task: Literal["classification", "regression"] | None = None,
    ignore: list[str] | None = None,
    categorical: list[str] | None = None,
    weight: str | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0,
    json: Flag = False,
    reading: FileFlags | None = None,
) -> None:
    """Learn to predict one column of a file, score the model on held-out rows, and save it.

    Parameters
    ----------
    file
        A CSV, TSV, Parquet, xlsx or JSON Lines file.
    target
        The column to predict.
    out
        Where to save the model. By default, the file's name with .sapwood, in the current folder.
    task
        What the target is, if not what it looks like.
    ignore
        Columns to leave out. Repeat the flag, or separate names with commas.
    categorical
        Columns whose values are labels, though they look like numbers or dates.
    weight
        The column that says how much each row counts.
    settings
        A setting of the model as name=value, such as learning_rate=0.05. Repeat for several.
    seed
        Chooses the held-out rows and the model's random draws.
    json
        Print one JSON object in place of the tables.
    """
    out = out or Path(f"{file.stem}.sapwood")
    check_destination(out, file)
    models.check_model_name(model)
    given = models.parse_settings(settings or ())

    from sapwood.cli import summary
    from sapwood.cli.answers import no_skill
    from sapwood.cli.tables import InputFile
    from sapwood.cli.task import infer_task, target_for

    table = InputFile(file, reading or FileFlags())
    target, weight = table.column_name(target), None if weight is None else table.column_name(weight)
    labels = table.column_names(categorical)
    examples = _read_examples(table, target, weight, table.column_names(ignore), labels)
    chosen_task = task or ("classification" if target in labels else infer_task(examples.y))
    examples = replace(examples, y=target_for(chosen_task, examples.y))

    from_flags: dict[str, Any] = {"random_state": seed}
    if features := [name for name in labels if name in examples.X]:
        if "categorical_features" in given:
            raise SettingError("Name the categories with --categorical or with --set, not with both.")
        from_flags["categorical_features"] = features
    trial, estimator = (models.make_estimator(model, chosen_task, from_flags | given) for _ in range(2))
    scores, n_held_out = _held_out_scores(trial, examples, chosen_task, seed)
    with terminal.progress(f"Fitting on all {counted(len(examples), 'row')}"):
        fitted = estimator.fit(examples.X, examples.y, sample_weight=examples.weights).model_
    fitted.notes.update(
        spellings=asdict(table.reader.spellings),
        file_columns=table.source.frame.columns,
        weight=weight,
        no_skill=no_skill(fitted, examples),
    )
    estimator.save(out)

    if json:
        summary.show_json(
            fitted, target, len(examples), scores, held_out_rows=n_held_out, model_file=str(out)
        )
        return
    summary.show_target(fitted, target, len(examples))
    summary.show_columns(fitted)
    if scores:
        summary.show_scores(scores, f"Scored on {counted(n_held_out, 'held-out row')}:")
    terminal.say()
    terminal.say(f"Saved the model, fitted on all rows, to {out}")


def _read_examples(
    table: "InputFile", target: str, weight: str | None, ignored: list[str], labels: list[str]
) -> "Examples":
    import polars as pl

    from sapwood.cli.answers import usable_examples

    def read(name: str) -> pl.Series:
        return table.as_categories(name) if name in labels else table.reader.read(name)

    source = table.source
    if target == weight or target in ignored:
        raise SettingError(f"The target {target!r} cannot also be the --weight or be in --ignore.")
    if source.frame.height == 0:
        raise DataError(f"{source.name} has column names but no rows.")
    features = [name for name in source.frame.columns if name not in (target, weight, *ignored)]
    if not features:
        raise DataError(f"{source.name} has no column left from which to predict {target!r}.")
    weights = None if weight is None else table.reader.read(weight)
    return usable_examples(pl.DataFrame([read(name) for name in features]), read(target), weights)


def _held_out_scores(estimator: Any, examples: "Examples", task: str, seed: int) -> tuple[list["Score"], int]:
    """Fit on most rows and score on the rest, which take no part in fitting or in early stopping."""
    from sapwood.cli.answers import no_skill, scores_of
    from sapwood.cli.holdout import held_out_rows

    classes = examples.y.rank("dense").to_numpy() if task == "classification" else None
    held = held_out_rows(len(examples), classes, seed)
    if not held.any():
        warn("There are too few rows to hold any out, so the model is not scored.")
        return [], 0
    learning, scoring = examples.where(~held), examples.where(held)
    with (
        warnings.catch_warnings(),
        terminal.progress(f"Fitting on {counted(len(learning), 'row')} for a score"),
    ):
        warnings.simplefilter(
            "ignore", SapwoodWarning
        )  # the fit on all rows says what concerns the saved model
        model = estimator.fit(learning.X, learning.y, sample_weight=learning.weights).model_
        return scores_of(model, scoring, no_skill(model, learning)), len(scoring)
