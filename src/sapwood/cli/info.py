"""`sapwood info`."""

from json import dumps
from pathlib import Path
from typing import Any

import sapwood
from sapwood.cli import summary, terminal
from sapwood.cli.arguments import Flag
from sapwood.cli.forecast import show_forecaster
from sapwood.runtime.errors import counted


def info(model: Path, /, *, json: Flag = False) -> None:
    """Describe a saved model: its target, columns, recipe, date, rows, score, metadata and Sapwood version.

    Parameters
    ----------
    model
        A model file.
    json
        Print one JSON object in place of the tables.
    """
    from sapwood.model.file.summary import summarise

    facts, schema = summarise(model)
    if facts["estimator"] == "Forecaster":
        _describe_forecaster(model, facts, json)
    elif json:
        print(dumps(facts))
    else:
        summary.show_model(facts, schema)


def _describe_forecaster(path: Path, facts: dict[str, Any], as_json: bool) -> None:
    from sapwood.workflow.forecasting.result import forecaster_facts

    fitted = sapwood.load(path).model_
    if as_json:
        print(dumps(facts | forecaster_facts(fitted)))
        return
    terminal.say(f"Forecaster, saved by Sapwood {facts['version']}: {counted(facts['bytes'], 'byte')}")
    show_forecaster(fitted)
    if facts["metadata"]:
        terminal.show_parts([f"Metadata: {dumps(facts['metadata'], ensure_ascii=False)}"])
