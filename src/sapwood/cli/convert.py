"""`sapwood convert`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag
from sapwood.runtime.errors import counted
from sapwood.workflow.commands import convert as library


def convert(
    model: Path,
    /,
    *,
    out: Path | None = None,
    data: Path | None = None,
    classes: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    target: str | None = None,
    force: Flag = False,
    reading: FileFlags | None = None,
) -> None:
    """Convert a LightGBM, XGBoost or CatBoost model file to a Sapwood model, without retraining.

    Parameters
    ----------
    model
        The library's own text or JSON file.
    out
        Where to save the model. By default, the file's name with .sapwood, in the current folder.
    data
        A table like the training table, for the column names and categories that the file does not record.
    classes
        The class labels in the model's order, separated by commas, where the file has only 0, 1, ...
    target
        The target's name, for `evaluate`.
    force
        Replace a file even if it is not an earlier result of the same kind.
    """
    out, labels = out or Path(f"{model.stem}.sapwood"), None if classes is None else _labels(classes)
    estimator = library.convert(
        model, out, data=data, classes=labels, target=target, force=force, **asdict(reading or FileFlags())
    )
    trees, source = counted(estimator.model_.ensemble.n_trees, "tree"), estimator.model_.facts.source
    terminal.say(f"Converted {trees} from {source}, and saved the model to {out}")


def _labels(text: str) -> list[str] | list[int] | list[bool]:
    """Whole numbers and booleans get their types, as they do in a target column."""
    labels = [label.strip() for label in text.split(",")]
    if all(label.removeprefix("-").isdecimal() and str(int(label)) == label for label in labels):
        return list(map(int, labels))
    if {label.lower() for label in labels} == {"true", "false"}:
        return [label.lower() == "true" for label in labels]
    return labels
