"""`sapwood evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING

from sapwood.cli.arguments import FileFlags, Flag
from sapwood.runtime.errors import DataError, SettingError, counted, warn

if TYPE_CHECKING:
    from sapwood.model.predictor import Model
    from sapwood.table.files.columns import Expected


def evaluate(
    model: Path,
    file: Path,
    /,
    *,
    target: str | None = None,
    weight: str | None = None,
    json: Flag = False,
    reading: FileFlags | None = None,
) -> None:
    """Score a saved model on a file that holds the true answers.

    Parameters
    ----------
    model
        A model that `sapwood train` saved.
    file
        A file with the model's columns and its target. Rows that it was trained on flatter the score.
    target
        The column of true answers, if not named as in training.
    weight
        The column that says how much each row counts, if not named as in training.
    json
        Print one JSON object in place of the table.
    """
    from sapwood.cli import summary
    from sapwood.cli.answers import no_skill, scores_of, usable_examples
    from sapwood.cli.tables import InputFile
    from sapwood.model.store import load_model
    from sapwood.table.files.columns import Expected
    from sapwood.table.files.reading import match_column

    fitted = load_model(model)
    table = InputFile(file, reading or FileFlags(), fitted)
    if table.source.frame.height == 0:
        raise DataError(f"{table.source.name} has column names but no rows.")
    target = target or fitted.target.name
    if target is None:
        raise SettingError("The model does not record the name of its target: pass --target.")
    target = table.column_name(target)

    trained_weight = fitted.notes.get("weight")
    if weight is not None:
        weight = table.column_name(weight)
    elif trained_weight is not None and not (weight := match_column(table.source, trained_weight)):
        warn(f"The file has no weight column {trained_weight!r}, so every row counts the same.")
    weights = None if weight is None else table.reader.read(weight, Expected("float", name=trained_weight))

    y = table.reader.read(target, _expected_target(fitted))
    examples = usable_examples(table.features_for(fitted), y, weights)
    # A model fitted in Python records no baseline, so this file's own answers stand in.
    scores = scores_of(fitted, examples, fitted.notes.get("no_skill") or no_skill(fitted, examples))
    if json:
        summary.show_json(fitted, target, len(examples), scores)
        return
    summary.show_target(fitted, target, len(examples))
    weighted = "" if weight is None else f", weighted by {weight!r}"
    summary.show_scores(scores, f"Scored on {counted(len(examples), 'row')}{weighted}:")


def _expected_target(model: "Model") -> "Expected":
    from sapwood.table.files.columns import Expected

    classes = [] if model.target.classes is None else model.target.classes.tolist()
    dtypes: dict[type, str] = {str: "string", bool: "boolean"}
    return Expected(dtypes.get(type(classes[0]), "float") if classes else "float", classes, model.target.name)
