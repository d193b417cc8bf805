"""Looking at a table for all that ties its rows together, and saying what was found."""

from dataclasses import dataclass
from typing import Any

from sapwood.runtime.errors import LeakageWarning, warn
from sapwood.workflow.frontend import option
from sapwood.workflow.training.parts import Guide
from sapwood.workflow.training.structure.copies import CopyGroups, find_copies, joining_groups
from sapwood.workflow.training.structure.dates import DateOrder, find_date
from sapwood.workflow.training.structure.entities import EntityGroups, find_entity
from sapwood.workflow.training.structure.probe import MIN_ROWS
from sapwood.workflow.training.structure.sample import TableSample
from sapwood.workflow.training.structure.series import SeriesLayout, find_series
from sapwood.workflow.training.training_data import TrainingData


@dataclass(frozen=True)
class Structure:
    """`copies` is None where there are none, or where the time or the groups keep them together already."""

    copied_share: float = 0.0
    copies: CopyGroups | None = None
    date: DateOrder | None = None
    entity: EntityGroups | None = None
    series: SeriesLayout | None = None

    @property
    def guides(self) -> dict[str, Guide]:
        """What every split is to follow, by role. Whether to keep entities whole is for the user to say."""
        found: dict[str, Guide | None] = {"group": self.copies, "time": self.date}
        return {role: guide for role, guide in found.items() if guide is not None}

    def facts(self) -> dict[str, Any]:
        return {
            "copies": self.copied_share or None,
            "time": self.date and self.date.column,
            "entity": self.entity and self.entity.column,
        }

    def announce(self) -> None:
        undo = f"pass {option('split', 'random')} to split at random"
        if self.copies is not None:
            warn(
                f"{max(self.copied_share, 0.01):.0%} of the rows are duplicates of other rows, so every "
                f"split keeps a row and its copies on one side; {undo}.",
                LeakageWarning,
                kind="duplicate_rows",
            )
        if self.date is not None:
            warn(
                f"Later rows by {self.date.column!r} are harder to predict than random ones, so every split "
                f"holds out the latest, as with {option('time', self.date.column)}; {undo}.",
                LeakageWarning,
                kind="later_rows_harder",
                columns=[self.date.column],
            )


def find_structure(data: TrainingData, is_sequence: bool) -> Structure:
    """A sequence's columns are one input, so only copies are looked for in it."""
    sample, given = TableSample.of(data), data.options.by_role
    series = None if is_sequence else find_series(sample)
    if len(data.rows) < MIN_ROWS:
        return Structure(series=series)
    copies, share = find_copies(sample, texts=is_sequence) or (None, 0.0)
    copied, date, entity = copies.columns if copies else (), None, None
    if not is_sequence and "time" not in given:
        date = find_date(sample, copied)
    if not is_sequence and "group" not in given:
        times = date(sample.rows) if date else sample.rows.by_role.get("time")
        entity = find_entity(sample.with_ignored(), copied, times)
    # Copies share their time. A survival model's own splits cannot follow time, so it still needs groups.
    if "time" in given or (date and "event" not in given):
        copies = None
    elif copies and ("group" in given or "query" in given):
        copies = joining_groups(copies, sample)
    return Structure(share, copies, date, entity, series)
