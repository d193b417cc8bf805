"""The work of `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from sapwood.data.roles import ROLES
from sapwood.files.cells.columns import Expected
from sapwood.files.reading import match_column
from sapwood.metrics.tasks import order_task
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import SettingError, counted, warn
from sapwood.workflow.events import as_events, check_statuses
from sapwood.workflow.examples import usable_examples
from sapwood.workflow.frontend import option
from sapwood.workflow.models import OpenedModel
from sapwood.workflow.results import Scoring
from sapwood.workflow.sentinels import extremes_of, refuse_sentinel
from sapwood.workflow.tables import InputFile
from sapwood.workflow.targets import markers_in


def score_table(fitted: OpenedModel, table: InputFile, keywords: Mapping[str, Any]) -> Scoring:
    """`keywords` may name the target's and the roles' columns; the others are named as in training."""
    model, names, by_role = fitted.predictor, {}, {}
    table.require_rows()
    if (target := keywords["target"] or model.target.name) is None:
        raise SettingError(f"The model does not record the name of its target: pass {option('target')}.")
    target = table.column_name(target)
    for role, spec in ROLES.items():
        given, trained = keywords.get(role), model.facts.role_column(role)
        if name := table.column_name(given) if given else trained and match_column(table.source, trained):
            numbers = Expected("float", name=trained)
            names[role] = name
            by_role[role] = table.as_categories(name) if spec.is_categorical else table.read(name, numbers)
        elif trained and spec.if_absent:
            warn(
                f"{table.source.name} has no {role} column {trained!r}, so {spec.if_absent}.",
                kind="absent_role",
                columns=[trained],
            )

    task = order_task(model.target)
    for role in ("query", "event"):
        if task is not None and task.row_input == role and role not in by_role:
            raise SettingError(f"Scoring a {task.name} model needs each row's {role}: pass {option(role)}.")
        if role in by_role and (task is None or task.row_input != role):
            raise SettingError(
                f"The model was fitted without {option(role)}, so it cannot be scored with it."
            )
    event_value = model.facts.event_value if keywords["event_value"] is None else str(keywords["event_value"])
    if "event" in by_role:
        check_statuses(by_role["event"], event_value)
        by_role["event"] = as_events(by_role["event"], event_value)
    elif event_value is not None:
        raise SettingError(f"{option('event_value')} is for a survival model, which this is not.")
    y = table.read(target, _expected_target(model))
    examples = usable_examples(table.features_for(model), y, by_role, markers_in(table, y))
    if model.target.classes is None:
        refuse_sentinel(
            target, [extremes_of(examples.y)], len(examples), "regression", table.reader.formats.missing
        )
    # An estimator's own `fit` records no baseline, so this table's labels stand in.
    baseline = model.facts.no_skill or examples.baseline_for(model)
    description = counted(len(examples), "row")
    description += f", weighted by {names['weight']!r}" if "weight" in names else ""
    description += f", with standard errors by {names['group']!r}" if "group" in names else ""
    scoring = Scoring(fitted, examples, baseline, description)
    if task is not None and not scoring.scores:
        raise task.metric.undefined()
    return scoring


def shared_roles(
    models: Sequence[FittedModel], table: InputFile, keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """What the keywords leave open, as in the first model that has it, so that all are scored alike."""
    shared: dict[str, Any] = {}
    for model in reversed(models):
        trained = {role: model.facts.role_column(role) for role in ROLES}
        shared |= {role: name for role, name in trained.items() if name and match_column(table.source, name)}
        if model.facts.event_value is not None:
            shared["event_value"] = model.facts.event_value
    return {name: value for name, value in shared.items() if keywords[name] is None}


def segment_columns(table: InputFile, names: Sequence[str], scoring: Scoring) -> list[pl.Series]:
    """The scored rows' cells. A column that the model reads is taken as the model read it."""
    examples = scoring.examples
    features = {theirs: ours for ours, theirs in table.matches_for(scoring.model.predictor).items()}
    return [
        examples.X[features[name]] if name in features else table.read(name).gather(examples.positions)
        for name in names
    ]


def _expected_target(model: FittedModel) -> Expected:
    if model.facts.target_dtype or model.target.classes is None:
        return Expected(model.facts.target_dtype or "float", name=model.target.name)
    classes = model.target.classes.tolist()
    dtypes: dict[type, str] = {str: "string", bool: "boolean"}
    return Expected(dtypes.get(type(classes[0]), "float"), classes, model.target.name)
