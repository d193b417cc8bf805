"""The finest bands of each feature, between round edges, and coarser axes that are made from them."""

import numpy as np

from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.encoders.target import MIN_KEY_ROWS
from sapwood.model.additive.term import AS_UNSEEN, Axis
from sapwood.table.bins import choose_edges, midpoints
from sapwood.table.dates import DAY
from sapwood.table.schema import Schema

# In hundredths of the power of ten that spans a window, from the roundest.
_STEPS = (100, 50, 10, 5, 1)
_FLOAT32_ERROR = 2.0**-22


def category_axis(feature: int, codes: np.ndarray, n_categories: int) -> Axis:
    """A band for each category but those of one row, which would give away that row's target."""
    counts = np.bincount(codes[codes >= 0].astype(np.intp), minlength=n_categories)
    is_kept = counts >= MIN_KEY_ROWS
    ranks = np.cumsum(is_kept) - 1
    bands = np.where(is_kept & (ranks < ADDITIVE.max_categories), ranks, AS_UNSEEN)
    return Axis(feature, bands=bands.astype(np.int32))


def ordered_axis(schema: Schema, feature: int, sample: np.ndarray) -> Axis:
    """Bands of about equal rows. Each edge moves up to half a band to reach a round number."""
    values = np.sort(sample[~np.isnan(sample)])
    cuts = values.searchsorted(choose_edges(values, 0, ADDITIVE.max_bands, 1), "right")
    bounds = np.concatenate([[0], cuts, [len(values)]])
    middles = values[(bounds[:-1] + bounds[1:] - 1) // 2] if len(cuts) else values[:1]
    origin, unit = _origin_and_unit(schema, feature)
    with np.errstate(all="ignore"):  # infinite values, or the largest floats, leave the midpoint
        shown = (values + origin) / unit
        edges = (
            _roundest((middles[:-1] + origin) / unit, (middles[1:] + origin) / unit, shown) * unit - origin
        )
    if unit == DAY:
        ends = _month_ends((middles[1:] + origin) / DAY) * DAY - origin
        edges = np.where(ends >= middles[:-1], ends, edges)
    is_between = (middles[:-1] <= edges) & (edges < middles[1:])
    edges = np.where(is_between, edges, midpoints(middles[:-1], middles[1:]))
    return Axis(feature, np.unique(edges.clip(np.finfo(float).min) + 0.0))


def _origin_and_unit(schema: Schema, feature: int) -> tuple[float, float]:
    """What turns a feature's values into the numbers that should be round: dates become days."""
    column = schema.columns[schema.features[feature].column]
    if schema.features[feature].operation != "value":
        return 0.0, 1.0
    return float(column.origin), DAY if column.kind == "date" else 1.0


def _roundest(lows: np.ndarray, highs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The number of fewest digits from each low up to its high, or NaN. `values` are sorted."""
    exponents = np.ceil(np.log10(highs - lows)) - 2
    up, down, steps = 10 ** exponents.clip(min=0), 10 ** -exponents.clip(max=0), np.array(_STEPS)[:, None]
    # Dividing by a power of ten gives the float nearest to the decimal, which multiplying would not.
    found = np.ceil((lows / 2 + highs / 2) * down / up / steps - 0.5) * steps * up / down
    # A common value on an edge, such as 0.1, would change its band on passing through a float32.
    error = np.abs(found) * _FLOAT32_ERROR
    n_near = values.searchsorted(found + error) - values.searchsorted(found - error)
    is_safe = (n_near <= ADDITIVE.common_share * len(values)) | (found.astype(np.float32) == found)
    fits = is_safe & (lows <= found) & (found < highs)
    return np.where(fits.any(axis=0), found[fits.argmax(axis=0), np.arange(len(lows))], np.nan)


def _month_ends(days: np.ndarray) -> np.ndarray:
    """The last day of the month before each day's."""
    return np.asarray(
        np.floor(days).astype(np.int64).astype("M8[D]").astype("M8[M]").astype("M8[D]").astype(float) - 1
    )


def edge_digits(schema: Schema, axis: Axis) -> np.ndarray:
    """How many significant digits each edge has, of which a last 5 counts half.

    The end of a year counts as one digit, of a quarter as two, of a month as three, and other days as six.
    """
    origin, unit = _origin_and_unit(schema, axis.feature)
    if unit == DAY:
        days = (np.asarray(axis.edges) + origin) / DAY
        months = (days + 1).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(int)
        return np.where(_month_ends(days + 1) == days, 1.0 + (months % 12 > 0) + (months % 3 > 0), 6)
    shown = (np.abs(np.asarray(axis.edges) + origin)).tolist()
    texts = (f"{edge:.14e}"[:16].replace(".", "").rstrip("0") for edge in shown)
    return np.array([max(len(text) - text.endswith("5") / 2, 1) for text in texts], float)


def joined(axis: Axis, groups: np.ndarray) -> Axis:
    """The axis on which each band becomes its group. Groups count from 0, and rise where there is order."""
    if axis.bands is None:
        return Axis(axis.feature, np.asarray(axis.edges)[np.diff(groups) > 0])
    return Axis(axis.feature, bands=np.append(groups, AS_UNSEEN)[axis.bands].astype(np.int32))


def coarsened(axis: Axis, rows: np.ndarray, n_bands: int) -> Axis:
    """At most so many bands: of about equal `rows`, or the commonest categories, with the rest as unseen."""
    if axis.bands is not None:
        bands = np.where(axis.bands < min(n_bands, ADDITIVE.pair_categories), axis.bands, AS_UNSEEN)
        return Axis(axis.feature, bands=bands.astype(np.int32))
    if axis.n_bands <= n_bands:
        return axis
    bands = np.arange(axis.n_bands, dtype=float)
    rows = rows[: axis.n_bands]
    sample = bands.repeat(np.ceil(rows * min(1, ADDITIVE.screen_rows / rows.sum())).astype(int))
    return joined(axis, choose_edges(sample, 0, n_bands, 1).searchsorted(bands))


def line_map(fine: Axis, coarse: Axis) -> np.ndarray:
    """For each line of an axis, the line that holds it on a coarser one."""
    if fine.bands is None:
        return coarse.lines_of(np.append(np.asarray(fine.edges), [np.inf, np.nan]))
    codes = np.full(fine.n_bands + 1, -1.0)
    codes[fine.bands] = np.arange(len(fine.bands))
    return coarse.lines_of(np.append(codes[:-1], [np.nan, -1]))
