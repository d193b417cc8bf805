"""What `train`, `evaluate` and `info` print: the columns as they were understood, and the scores."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sapwood.cli.terminal import say, show_parts, show_table
from sapwood.explain.additive.banding import banding_sentence
from sapwood.metrics.titles import metric_title
from sapwood.runtime.errors import counted, listed
from sapwood.workflow.commands.recipe import IN_MODEL
from sapwood.workflow.frontend import option

if TYPE_CHECKING:
    from sapwood.explain.drift import Drift
    from sapwood.table.schema import Column, Schema
    from sapwood.workflow.results import Evaluation, Scoring

_MAX_COLUMNS_SHOWN, _MAX_DRIFTED_SHOWN, _MAX_TERMS_SHOWN = 100, 10, 15


def show(result: "Evaluation", *, as_json: bool, with_columns: bool = False) -> None:
    summary = result.to_dict()
    if as_json:
        print(json.dumps(summary))
        return
    task = f"classification into {listed(summary['classes'])}" if summary["classes"] else summary["task"]
    say(f"Target {summary['target']!r}: {task}; {counted(summary['rows'], 'row')}")
    _show_decision(summary)
    if with_columns:
        _show_constraints(result.model, summary)
        _show_columns(result.model.model_.schema.columns, result.model.model_.schema.offset_columns)
    _show_terms(summary)
    if "leaderboard" in summary:
        _show_leaderboard(result.model, summary["task"])
    if (scoring := result._scoring) is not None:
        _show_scores(scoring, summary.get("scored_on", scoring.description))
        if summary.get("folds") and (main := scoring.main_score):
            values = (fold["metrics"].get(main.name) for fold in summary["folds"])
            texts = ("none" if value is None else _rounded(value, 3) for value in values)
            say(f"{metric_title(main.name)} by fold: {', '.join(texts)}")
        if scoring.new_entities is not None:
            column = summary["new_entities"]["column"]
            _show_scores(
                scoring.new_entities,
                f"{scoring.new_entities.description}; these have new values of {column!r}",
            )
            say(f"If the model is meant for new ones, trust this score, and pass {option('group', column)}.")
    show_parts(result.segments._display().parts)
    if "drift" in summary:
        _show_drift(result.drift)


def show_model(facts: dict[str, Any], schema: "Schema") -> None:
    size = [counted(facts["trees"], "tree")] if facts["trees"] else []
    size.append(counted(facts["bytes"], "byte"))
    say(f"{facts['estimator']}, saved by Sapwood {facts['version']}: {', '.join(size)}")
    if isinstance(facts["target"], list):
        say(f"{counted(len(facts['target']), 'target')}: {facts['task']}")
    elif facts["task"]:
        task = f"classification into {listed(facts['classes'])}" if facts["classes"] else facts["task"]
        say(f"Target {'(unnamed)' if facts['target'] is None else repr(facts['target'])}: {task}")
    _show_decision(facts)
    if facts["date"]:
        say(f"Trained on {facts['date']}, on {counted(facts['rows'], 'row')}")
    if facts["recipe"]:
        say(f"Recipe: {_as_flags(facts['recipe'])}")
    _show_columns(schema.columns, schema.offset_columns)
    _show_terms(facts)
    say()
    if facts["metrics"]:
        new = facts.get("new_entities")
        known = f", with known values of {new['column']!r}" if new else ""
        _show_saved_scores(facts, facts["scored_on"] or _held_out(facts) + known)
        if new:
            say()
            _show_saved_scores(new, f"{_held_out(new)}, with new values of {new['column']!r}")
    else:
        say("The file holds no score.")
    if facts["metadata"]:
        say()
        say("Metadata:")
        show_table((key, json.dumps(value, ensure_ascii=False)) for key, value in facts["metadata"].items())


def _as_flags(recipe: Mapping[str, Any]) -> str:
    """As they would be typed."""
    flags = []
    for name, value in recipe.items():
        if name == IN_MODEL:
            flags.append(f"(and the model's own {listed(value)})")
        elif isinstance(value, dict):
            flags += (option(name, f"{key}={own}") for key, own in value.items())
        else:
            flag = "positive" if name == "pos_label" else name
            is_switch = value is True and name != "pos_label"
            flags += (
                option(flag, is_switch or str(own)) for own in (value if isinstance(value, list) else [value])
            )
    return " ".join(flags)


def _held_out(facts: Mapping[str, Any]) -> str:
    return counted(facts["held_out_rows"], "held-out row")


def _show_saved_scores(facts: dict[str, Any], label: str) -> None:
    rows: list[Sequence[str]] = [("", "Model", "Standard error", "Baseline")]
    for name in sorted(facts["metrics"], key=lambda name: not name.endswith("_deviance")):
        figures = [
            (facts[key][name], n) for key, n in (("metrics", 4), ("standard_errors", 2), ("baseline", 4))
        ]
        texts = ["" if value is None else _rounded(value, digits) for value, digits in figures]
        rows.append((metric_title(name), *texts))
    say(f"Scored by `train` on {label}:")
    show_table(rows)


def _show_drift(drift: "Drift | None") -> None:
    from sapwood.explain.drift import NO_SUMMARY, drift_lines

    say()
    say(NO_SUMMARY if drift is None else str(drift))
    if drift is not None and drift.drifted:
        show_table(drift_lines(drift, _MAX_DRIFTED_SHOWN, only_drifted=True))


def _show_decision(facts: dict[str, Any]) -> None:
    if "positive" in facts:
        text = f"Positive class {facts['positive']!r}, predicted from a probability of {facts['threshold']:g}"
        text += " (calibrated)" if facts["calibrated"] else ""
        say(text + (f"; gain {facts['gain']:,.15g}, cost {facts['cost']:,.15g}" if "gain" in facts else ""))


def _show_constraints(estimator: Any, facts: dict[str, Any]) -> None:
    from sapwood.data.dataset import monotonic_directions

    names, given = list(facts["columns"]), getattr(estimator, "monotonic_cst", None)
    directions = dict(zip(names, monotonic_directions(given, names).tolist(), strict=True))
    subject = f"The probability of {facts['positive']!r}" if "positive" in facts else "The prediction"
    for sign, verb in ((1, "rise"), (-1, "fall")):
        if columns := [name for name in names if directions[name] == sign]:
            say(f"{subject} can only {verb} with {listed(columns)}")


def _show_columns(columns: Sequence["Column"], offsets: Mapping[int, str]) -> None:
    # In a wide table, the columns that are not plain numbers are the ones to check.
    ordered = sorted(columns, key=lambda column: not column.set_aside and column.kind == "number")
    shown = {column.name for column in ordered[:_MAX_COLUMNS_SHOWN]}
    rows = [
        (column.name, offsets.get(at, column.kind), column.notes)
        for at, column in enumerate(columns)
        if column.name in shown
    ]
    say()
    show_table([("Column", "Kind", ""), *rows])
    if len(columns) > len(rows):
        say(f"  ...and {len(columns) - len(rows):,} more; --json lists them all.")


def _show_terms(facts: Mapping[str, Any]) -> None:
    if not (terms := facts.get("terms")):
        return
    n_pairs = sum(len(term["bands"]) == 2 for term in terms)
    rows = [
        (term["name"], " by ".join(map(str, term["bands"])), _rounded(term["importance"], 3))
        for term in terms[:_MAX_TERMS_SHOWN]
    ]
    say()
    say(f"The model adds up {counted(len(terms) - n_pairs, 'curve')} and {counted(n_pairs, 'pair')}:")
    show_table([("Term", "Bands", "Mean size of effect"), *rows])
    if len(terms) > len(rows):
        say(f"  ...and {len(terms) - len(rows):,} smaller; --json lists them all.")
    if banding := facts["banding"]:
        say(banding_sentence(banding))


def _show_scores(scoring: "Scoring", label: str) -> None:
    rows = [("", "Model", "Standard error", "Baseline", "")]
    for score in scoring.scores:
        error = "" if score.standard_error is None else _rounded(score.standard_error, 2)
        better = "higher is better" if score.higher_is_better else "lower is better"
        rows.append(
            (metric_title(score.name), _rounded(score.value), error, _rounded(score.baseline), better)
        )
    say()
    say(f"Scored on {label}:")
    show_table(rows)
    if not scoring.beats_baseline:
        say("On these rows the model is no better than its baseline.")


def _show_leaderboard(estimator: Any, task: str) -> None:
    metric, candidates = "Log-loss" if task == "classification" else "RMSE", estimator.leaderboard_
    if getattr(estimator, "loss", "squared_error") != "squared_error" or getattr(
        estimator, "target_transform", None
    ):
        metric = "Loss"
    names = {"No skill": "Baseline"}  # programs look the entry up by its released name
    titles = [metric, *(own.metric or "Score" for own in candidates[:1] if own.score is not None)]
    rows = [
        (
            names.get(own.name, own.name),
            *map(_rounded, (own.loss, own.score)[: len(titles)]),
            f"{own.weight:.0%}",
            f"{own.seconds:.1f}",
        )
        for own in candidates
    ]
    say()
    say("Candidates; their losses are optimistic, since the same rows chose the rounds and the weights:")
    show_table([("Candidate", *titles, "Weight", "Seconds"), *rows])


def _rounded(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
