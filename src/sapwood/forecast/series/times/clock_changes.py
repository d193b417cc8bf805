"""The hours that a local clock skips or shows twice, which are no gaps and no repeats."""

import numpy as np

from sapwood.forecast.series.times.column import TimeColumn
from sapwood.forecast.series.times.frequency import HOUR, SECOND
from sapwood.table.dates import zone_offsets

# A zone for each of the common rules by which clocks change.
_CHANGING_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Santiago"),
    *("America/Sao_Paulo", "America/Mexico_City", "Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem"),
)


def at_clock_change(column: TimeColumn, times: np.ndarray, *, forward: bool) -> np.ndarray:
    """Which counted times a clock skips as it goes `forward`, or else shows twice.

    Times without a zone do not say where they are from, so any common rule will do.
    """
    if column.zone is not None and not column.on_clock:
        return np.zeros(len(times), bool)
    times, positions = np.unique(times, return_inverse=True)
    found = np.zeros(len(times), bool)
    for zone in [column.zone] if column.zone else _CHANGING_ZONES:
        # Such a time has the offset from before the change, and an hour later has the one from after.
        now, later = (zone_offsets((times + lead) // SECOND, zone, on_clock=True) for lead in (0, HOUR))
        found |= later > now if forward else later < now
    return found[positions]
