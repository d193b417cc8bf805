"""From instants to the clock of a time zone."""

import numpy as np

from sapwood.table.columns import zone_named

DAY = 86400
# Python's dates end here; beyond, a zone keeps the offset that it has at the edge.
_EARLIEST, _LATEST = -62135596800 + 2 * DAY, 253402300799 - 2 * DAY


def zone_offsets(seconds: np.ndarray, zone: str | None, *, on_clock: bool = False) -> np.ndarray:
    """Seconds by which a zone is ahead of UTC at each instant or, if `on_clock`, each local time."""
    if zone is None or zone == "UTC":
        return np.zeros(len(seconds), np.int64)
    rules = zone_named(zone)

    def offsets_at(moments: np.ndarray) -> np.ndarray:
        # Not datetime.fromtimestamp, which Windows refuses before 1970.
        times = moments.clip(_EARLIEST, _LATEST).astype("M8[s]").tolist()
        dates = (time.replace(tzinfo=rules) for time in times)
        offsets = [(date if on_clock else rules.fromutc(date)).utcoffset() for date in dates]
        return np.array(offsets, "m8[s]").astype(np.int64)

    # Offsets change on few days, so only those days' rows are looked up one by one.
    days, day_of_row = np.unique(seconds // DAY, return_inverse=True)
    at_start = offsets_at(days * DAY)
    offsets = at_start[day_of_row]
    changing = (at_start != offsets_at(days * DAY + DAY - 1))[day_of_row]
    offsets[changing] = offsets_at(seconds[changing])
    return offsets
