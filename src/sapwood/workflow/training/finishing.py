"""What follows the last fit of `train`: checks, warnings, and what the model keeps of its scoring."""

from typing import Any

import polars as pl

from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.data.leaks import warn_of_leaks
from sapwood.estimators.regressor import with_held_out_intervals
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import DataError, LeakageWarning, unwarned, warn
from sapwood.table.schema import Schema
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import option
from sapwood.workflow.results import Scoring
from sapwood.workflow.training.cross_validation import CrossValidation
from sapwood.workflow.training.structure.search import Structure
from sapwood.workflow.training.trainable import Trainable


def require_usable_column(schema: Schema) -> None:
    if not schema.used:
        reasons = "; ".join(f"{own.name!r} is {own.set_aside}" for own in schema.columns[:3])
        has_text = any(column.kind == "text" for column in schema.columns)
        advice = f" To learn from the words of free text, name it in {option('text')}." if has_text else ""
        raise DataError(f"Every column was set aside, so the model would know nothing ({reasons}).{advice}")


def check_for_leaks(model: FittedModel, seen: Examples, by_group: bool) -> None:
    if seen:
        options = DatasetOptions(model.target.classes is not None, schema=model.schema, targets=model.targets)
        warn_of_leaks(make_dataset(seen.X, seen.y, seen.weights, options), by_group=by_group)


def warn_of_scores(scoring: Scoring | None, y: pl.Series, structure: Structure) -> None:
    if (entity := structure.entity) is not None:
        figures = ""
        if scoring is not None and (new := scoring.new_entities) is not None:
            figures = f" ({new.headline} on new ones, against {scoring.headline} on known ones)"
        warn(
            f"Column {entity.column!r} seems to name repeated entities, and new ones are harder to "
            f"predict{figures}. If the model is meant for new ones, "
            f"pass {option('group', entity.column)}.",
            LeakageWarning,
            kind="repeated_entities",
            columns=[entity.column],
        )
    if scoring is not None and not scoring.beats_baseline and y.n_unique() > 1:
        warn(
            f"The model is no better than its baseline on the held-out rows ({scoring.comparison}).",
            kind="no_skill",
            columns=[y.name],
        )


def record_scores(
    model: FittedModel, labels: Examples, scoring: Scoring | None, structure: Structure
) -> None:
    model.facts.no_skill = labels.baseline_for(model)
    if scoring is not None:
        model.facts.score = scoring.figures() | {"held_out_rows": len(scoring.examples)}
        if (entities := entity_facts(structure, scoring)) is not None:
            model.facts.score["new_entities"] = entities


def entity_facts(structure: Structure, scoring: Scoring | None) -> dict[str, Any] | None:
    """The score on new entities, as plain data."""
    if structure.entity is None or scoring is None or (new := scoring.new_entities) is None:
        return None
    return {"column": structure.entity.column, "held_out_rows": len(new.examples)} | new.figures()


def borrow_intervals(estimator: Trainable, scoring: Scoring, folds: CrossValidation | None) -> None:
    """A model that held no rows out takes its intervals from the errors of the models that were scored."""
    model, examples = estimator.model_, scoring.examples
    if model.is_trees and model.intervals is None:
        groups, time = (
            cells if cells is not None and cells.n_unique() > 1 else None
            for cells in map(examples.by_role.get, ("group", "time"))
        )
        with unwarned():
            scores = folds.raw_scores() if folds else scoring.model.predictor.scores(examples.X)
            estimator.model_ = with_held_out_intervals(
                estimator,
                scores,
                examples.X,
                examples.y,
                examples.weights,
                groups,
                time,
                is_refitted=not scoring.provenance["is_kept"],
            )
