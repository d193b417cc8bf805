"""What a model remembers of its training, beyond what it needs to predict."""

from dataclasses import dataclass
from typing import Any


@dataclass
class TrainingFacts:
    """Each stage of a fit fills in what it knows. A file holds these as `notes`; see docs/format.md."""

    source: str | None = None  # the library that a converted model came from
    criterion: str | None = None  # of exact trees
    deviance_power: float | None = None
    balance: list[float] | None = None  # what `learn/balance.py` added to the base scores
    class_weights: list[float] | None = None  # of an additive model, whose scorecard must undo them
    banding: dict[str, Any] | None = None  # what an additive model's `max_bands` cost
    summary: dict[str, Any] | None = None  # of `training_summary.py`

    # The training file. Only `files/` interprets `spellings`.
    spellings: dict[str, Any] | None = None
    file_columns: list[str] | None = None
    target_dtype: str | None = None

    # The columns that held per-row inputs, by role.
    weight: str | None = None
    group: str | None = None
    query: str | None = None
    event: str | None = None
    event_value: str | None = None  # what that column holds where the event happened, if not 1

    # How `train` made it: its keywords; and the date, the rows and how they were held out.
    recipe: dict[str, Any] | None = None
    run: dict[str, Any] | None = None

    # What `train` measured.
    no_skill: list[float] | None = None
    score: dict[str, Any] | None = None

    def role_column(self, role: str) -> str | None:
        """None also for the roles whose columns the schema records, such as an offset."""
        column: str | None = getattr(self, role, None)
        return column

    def set_role_column(self, role: str, column: str | None) -> None:
        assert hasattr(self, role), role
        setattr(self, role, column)
