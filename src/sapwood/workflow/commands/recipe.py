"""The recipe: the keywords of `train` that made a model, which it keeps so that they can be repeated."""

import datetime
import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import sapwood
from sapwood.estimators.families import family_of, is_ours, own_class
from sapwood.runtime.errors import SchemaWarning, SettingError, folded, listed, warn
from sapwood.workflow.commands.keywords import as_names
from sapwood.workflow.frontend import option
from sapwood.workflow.models import ModelSpec, OpenedModel

if TYPE_CHECKING:
    from sapwood.model.fitted import FittedModel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These say where one run reads, works and writes. A model file must never choose them.
_OF_ONE_RUN = (
    *("data", "like", "out", "report", "oof", "by", "checkpoint", "force", "no_score", "reading"),
    *("workers", "scheduler", "timeout"),
)
_OF_ONE_FAMILY = ("set", "metric", "time_limit", "effort")
_IN_ARGUMENTS = ("model", "set", "metric", "text", "effort")  # an estimator from `train` holds these itself
_SETTING_OF = {"metric": "scoring", "effort": "effort", "text": "text_features"}  # two ways to say one thing
_OF_ONE_FORMAT = ("sheet", "header", "no_header", "header_row", "separator", "encoding")
IN_MODEL = "set_in_model"  # names the settings that JSON cannot hold, which the estimator's arguments do


class IfPresent(tuple[str, ...]):
    """Columns that a recipe ignores. A later table need not have them."""


def following_recipes(train: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Fill in what the caller left out from `like`. Inside `train`, a default looks like a given value."""

    @functools.wraps(train)
    def with_recipe(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        given = inspect.signature(train).bind(*positional, **keywords).arguments
        reading = given.pop("reading", {})
        filled: Any = with_recipe_of(given | reading)
        return train(**filled)  # type: ignore[call-arg]

    return with_recipe


def with_recipe_of(given: dict[str, Any]) -> dict[str, Any]:
    """The `given` keywords over the recipe of `like`, or of a `model` that was fitted to the same target."""
    like, model, target = given.get("like"), given.get("model"), given.get("target")
    if like is not None:
        like = OpenedModel(like).estimator
        if like.model_.facts.recipe is None:
            raise SettingError(
                f"The model in {option('like')} keeps no recipe, as only a recent `train` saves one. "
                "In Python, pass it as model= to reuse its settings."
            )
    elif family_of(model) and hasattr(model, "schema_") and _is_for(model.model_, target):  # type: ignore[union-attr]
        like = model
    else:
        return given
    if not is_ours(type(like)):  # a name cannot stand for the user's own class
        given = {"model": like} | given
    if target is None:
        given.pop("target", None)
    recipe = _repeatable(like, given)
    if isinstance(given.get("set"), Mapping):
        given["set"] = recipe.get("set", {}) | dict(given["set"])
    return recipe | given | {"like": like}


def _is_for(model: "FittedModel", target: Any) -> bool:
    names = [own.name for own in model.targets]
    return len(names) == 1 and (target is None or names[0] is None or folded(names[0]) == folded(target))


def _repeatable(like: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """As much of an estimator's recipe as can go with the `given` keywords."""
    from sapwood.workflow.tables import files_of

    model, chosen = like.model_, given.get("model")
    recipe = dict(model.facts.recipe or _inferred(model))
    in_model, spent = recipe.pop(IN_MODEL, ()), list(_OF_ONE_RUN)
    if chosen is like:
        spent += _IN_ARGUMENTS
    elif chosen is not None and not (isinstance(chosen, str) and chosen == recipe.get("model")):
        spent += _OF_ONE_FAMILY
    elif in_model:
        recipe["set"] = recipe.get("set", {}) | _from_arguments(like, in_model, given)
    for keyword, setting in _SETTING_OF.items():
        if keyword in given and "set" in recipe:
            recipe["set"] = {name: value for name, value in recipe["set"].items() if name != setting}
        if isinstance(given.get("set"), Mapping) and setting in given["set"]:
            spent.append(keyword)
    if given.get("no_score") or (given.get("oof") and recipe.get("cv") == "holdout"):
        spent.append("cv")
    if _format_of(files_of(given["data"])) != (model.facts.run or {}).get("format"):
        spent += _OF_ONE_FORMAT
    if "ignore" in recipe:
        recipe["ignore"] = IfPresent(recipe["ignore"])
    if _is_for(model, given.get("target")):
        recipe |= _settled(model)
        if isinstance(chosen, str | None) and not model.target.order_task:
            recipe["task"] = model.target.task
    return {name: value for name, value in recipe.items() if name not in spent}


def _inferred(model: "FittedModel") -> dict[str, Any]:
    """What a model without a recipe shows of its own."""
    from sapwood.data.roles import ROLES

    facts = model.facts
    roles = {role: name for role in ROLES if (name := facts.role_column(role))}
    roles |= {kind: model.schema.columns[at].name for at, kind in model.schema.offset_columns.items()}
    used = {model.target.name, *roles.values(), *(column.name for column in model.schema.columns)}
    ignored = [name for name in facts.file_columns or () if name not in used]
    found = {"target": model.target.name, "ignore": ignored, "event_value": facts.event_value} | roles
    return {name: value for name, value in found.items() if value}


def _settled(model: "FittedModel") -> dict[str, Any]:
    """What a model of two classes decided by, whether its first table chose that or the user has since."""
    from sapwood.table.target import usual_positive

    target, settled = model.target, dict[str, Any]()
    if target.classes is None or target.n_classes != 2:
        return {}
    if target.threshold != (model.facts.run or {}).get("threshold"):
        settled["threshold"] = target.threshold
    if target.calibration:
        settled["calibrate"] = True
    settled |= dict(zip(("gain", "cost"), target.payoff, strict=False))
    # The rarer class of the next table may be the other one.
    if (settled or model.facts.recipe) and target.positive != usual_positive(target.classes):
        settled["pos_label"] = target.pos_label
    return settled


def _from_arguments(like: Any, names: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    arguments, again = like.get_params(deep=False), {*(given.get("set") or ())}
    again |= {"scoring"} if "metric" in given else set()
    wanted = {name: arguments.get(name) for name in names if name not in again}
    if lost := [name for name, value in wanted.items() if isinstance(value, str | None)]:
        raise SettingError(
            f"The recipe had a function or an object in {listed(lost)}, which a model file cannot hold; "
            f"give it again in {option('set')}."
        )
    return wanted


def recipe_of(keywords: Mapping[str, Any], defaults: Mapping[str, Any], model: ModelSpec) -> dict[str, Any]:
    """The keywords that are not at their defaults, as JSON values. `model` is as the user gave it."""
    from sapwood.data.gaps import read_gap

    chosen = {name: value for name, value in keywords.items() if name not in (*_OF_ONE_RUN, "model", "set")}
    settings = _changed_arguments(model) | model.settings
    if callable(chosen["metric"]):
        settings["scoring"] = chosen.pop("metric")
    if not isinstance(chosen["gap"], str) and (gap := read_gap(chosen["gap"], chosen["time"])):
        chosen["gap"] = f"{gap.amount:f}s" if gap.has_unit else gap.amount
    chosen["set"] = {name: value for name, value in settings.items() if _is_plain(value)} or None
    chosen[IN_MODEL] = [name for name, value in settings.items() if not _is_plain(value)] or None
    chosen |= {name: as_names(chosen[name]) or None for name in ("ignore", "categorical", "text")}
    plain = {name: _as_json(value) for name, value in chosen.items()}
    changed = {name: own for name, own in plain.items() if own != defaults.get(name)}
    return {"target": plain["target"], "model": model.name} | changed


def _changed_arguments(model: ModelSpec) -> dict[str, Any]:
    """Those in which the user's own estimator differs from what its family's name would make."""
    if model.template is None:
        return {}
    usual = getattr(sapwood, own_class(type(model.template)).__name__)(**model.family.preset).get_params(
        False
    )
    given = model.template.get_params(deep=False)
    return {name: given[name] for name in usual if name in given and repr(given[name]) != repr(usual[name])}


def _as_json(value: Any) -> Any:
    return json.loads(
        json.dumps(value, default=lambda own: own.tolist() if hasattr(own, "tolist") else str(own))
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | None) or (isinstance(value, float) and abs(value) < float("inf"))


def run_facts(model: "FittedModel", files: Sequence[Path], result: Mapping[str, Any]) -> dict[str, Any]:
    """When and on what a model was trained. `result` has the keys of `train`'s own."""
    return {
        "date": datetime.datetime.now(datetime.UTC)
        .date()
        .isoformat(),  # no hour, so that a rerun's file is the same
        "format": _format_of(files),
        "threshold": model.target.threshold,
    } | {key: result[key] for key in ("rows", "held_out_by", "scored_on", "cv")}


def _format_of(files: Sequence[Path]) -> str | None:
    from sapwood.files.formats.compression import table_suffix

    return table_suffix(files[0]) if files else None


def warn_of_other_columns(like: "FittedModel", features: Sequence[str], columns: Sequence[str]) -> None:
    """The recipe does not fix the features, so a column that has come or gone changes the model."""
    if not (known := set(map(folded, like.facts.file_columns or ()))):
        return
    present, used = set(map(folded, columns)), [like.schema.columns[at].name for at in like.schema.used]
    new, gone = (
        [name for name in features if folded(name) not in known],
        [name for name in used if folded(name) not in present],
    )
    if new:
        message = f"The earlier model's table lacked {listed(new)}, which this model uses"
        warn(
            f"{message}; to leave that out, add it to {option('ignore')}.",
            SchemaWarning,
            kind="new_columns",
            columns=new,
        )
    if gone:
        warn(
            f"The table lacks {listed(gone)}, which the earlier model used.",
            SchemaWarning,
            kind="absent_columns",
            columns=gone,
        )
