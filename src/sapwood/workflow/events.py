"""A survival table's column of statuses, such as 1 and 2 or dead and censored."""

import polars as pl

from sapwood.data.labels import event_key, events_of
from sapwood.runtime.errors import DataError, listed, warn
from sapwood.table.columns import check_present
from sapwood.table.frames import as_column
from sapwood.workflow.frontend import option
from sapwood.workflow.targets import distinct_values


def check_statuses(statuses: pl.Series, event_value: str | None) -> None:
    """Stop unless it is clear which of the column's values is the event."""
    values = distinct_values(statuses).drop_nulls().sort().to_list()
    by_key, subject = {event_key(value): value for value in values}, f"The event {statuses.name!r}"
    if event_value is None:
        if any(isinstance(key, str) for key in by_key):
            raise DataError(
                f"{subject} holds {listed(values, 4)}, not 1 and 0, true and false or yes and no; "
                f"name the value that means it happened in {option('event_value')}."
            )
    elif by_key.pop(event_key(event_value), None) is None:
        raise DataError(
            f"{subject} is never {event_value!r}, but {listed(values, 4) or 'blank'}; "
            f"name the value that means it happened in {option('event_value')}."
        )
    elif len(by_key) > 1:
        warn(
            f"{subject} happened where it is {event_value!r}; {listed(by_key.values())} count as censored.",
            kind="several_statuses",
            columns=[statuses.name],
        )


def as_events(statuses: pl.Series, event_value: str | None) -> pl.Series:
    """Booleans, where a value names the event; else the column as it is, which every estimator reads."""
    if event_value is None:
        return statuses
    column = as_column(statuses, statuses.name)
    check_present(column, "event")
    return pl.Series(statuses.name, events_of(column, event_value))
