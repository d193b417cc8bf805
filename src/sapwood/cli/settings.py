"""`sapwood settings`."""

import inspect
import textwrap
from json import dumps
from typing import Annotated, Any

from cyclopts import Parameter

import sapwood
from sapwood.cli import terminal
from sapwood.cli.arguments import Flag
from sapwood.estimators.families import FAMILIES, MODELS
from sapwood.workflow.models import ModelSpec

_WIDTH = 100


def settings(
    model: Annotated[str, Parameter(help=f"One of: {', '.join(MODELS)}.")] = "auto", /, *, json: Flag = False
) -> None:
    """List the settings that `train --set` takes for a model, with their defaults.

    Parameters
    ----------
    json
        Print one JSON object in place of the list.
    """
    by_task = _settings_by_task(ModelSpec.of(model, {}, None).name)
    if json:
        print(dumps(by_task))
        return
    for name in dict.fromkeys(name for own in by_task.values() for name in own):
        tasks_by_meaning: dict[tuple[str, str], list[str]] = {}
        for task, own in by_task.items():
            if name in own:
                tasks_by_meaning.setdefault((str(own[name]["default"]), own[name]["text"]), []).append(task)
        for (default, text), tasks in tasks_by_meaning.items():
            terminal.say(
                f"{name}={default}" + (f"  ({', '.join(tasks)})" if len(tasks) < len(by_task) else "")
            )
            for line in textwrap.wrap(text, _WIDTH):
                terminal.say(f"    {line}")


def _settings_by_task(model: str) -> dict[str, dict[str, dict[str, Any]]]:
    from sapwood.estimators.parameters.table import meaning_of

    return {
        {"query": "ranking", "event": "survival"}.get(family.capabilities.needs or "", task): {
            name: {
                "default": family.preset.get(name, parameter.default),
                "text": " ".join(meaning_of(class_name, name).text.split()),
            }
            for name, parameter in inspect.signature(getattr(sapwood, class_name)).parameters.items()
        }
        for family in FAMILIES
        if family.name == model
        for task, class_name in family.classes.items()
    }
