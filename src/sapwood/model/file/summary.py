"""What a model file holds, in brief. Reading it needs neither scikit-learn nor PyTorch."""

from pathlib import Path
from typing import Any

from sapwood.model.additive.summary import additive_facts
from sapwood.model.decision import decision_facts
from sapwood.model.facts import TrainingFacts
from sapwood.model.file.records import from_plain, to_plain
from sapwood.model.file.store import model_section, read_with_version, reading
from sapwood.table.schema import Schema
from sapwood.table.target import Target


def summarise(path: Path) -> tuple[dict[str, Any], Schema]:
    """The object that `sapwood info --json` prints, and the model's schema."""
    saved, version = read_with_version(path)
    with reading(path):
        section = model_section(to_plain(saved))
        schema = from_plain(Schema, section["schema"])
        facts = from_plain(TrainingFacts, section.get("notes", {}))
        targets = [from_plain(Target, own) for own in section.get("targets", ())]
        classes = [None if own.classes is None else own.classes.tolist() for own in targets]
        names, score = [own.name for own in targets], facts.score or {}
        trees = section.get("trees", section).get("ensemble")
        return {
            "estimator": saved.estimator,
            "target": names[0] if len(names) == 1 else names or None,
            "task": targets[0].task if targets else None,
            "classes": classes[0] if len(classes) == 1 else classes if any(classes) else None,
            **(decision_facts(targets[0]) if len(targets) == 1 else {}),
            **column_facts(schema),
            "bytes": path.stat().st_size,
            "trees": trees and len(trees["trees"]["root"]),
            **additive_facts(saved.model),
            "held_out_rows": score.get("held_out_rows", 0),
            **{key: dict(score.get(key, {})) for key in ("metrics", "standard_errors", "baseline")},
            "new_entities": score.get("new_entities"),
            **{key: (facts.run or {}).get(key) for key in ("date", "rows", "held_out_by", "scored_on", "cv")},
            "recipe": facts.recipe,
            "version": version,
            "metadata": dict(saved.metadata),
        }, schema


def column_facts(schema: Schema) -> dict[str, Any]:
    return {
        "columns": {column.name: column.kind for column in schema.columns},
        "set_aside": {column.name: column.set_aside for column in schema.columns if column.set_aside},
    }
