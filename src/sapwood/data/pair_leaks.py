"""Two columns that give the target away together, as two prices do their total."""

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.runtime.seeds import uniforms
from sapwood.table.dates import DAY
from sapwood.table.features.arithmetic import ARITHMETIC, PAIR_SIGNS

_SAMPLE_ROWS, _SCREENING_ROWS, _MIN_ROWS = 1000, 24, 30
_MAX_COLUMNS, _MAX_CHECKED = 64, 4
_TOLERANCE = 0.02  # of the target's interquartile range, for rounding
_SCREENING_SHARE, _SHARE = 0.6, 0.95  # of rows on which the formula must hold
_COMPARED_SHARE = 0.99
_MIN_DAYS_APART = 2


def leaking_pair(dataset: Dataset, features: np.ndarray) -> tuple[str, str, str] | None:
    """A formula such as ("a", "+", "b") that is the target in some unit, or whose sign is its class."""
    schema, target = dataset.schema, dataset.targets[0]
    features = features[~schema.is_category[features]]
    if len(features) < 2:
        return None
    sample = dataset.take(np.flatnonzero(uniforms(2, 0, dataset.n_rows) * dataset.n_rows < _SAMPLE_ROWS))
    y, values = sample.y[:, 0].astype(float), sample.features.block(features=features)
    if target.n_classes > 2:  # a few whole numbers are taken as classes
        if target.classes is None or target.classes.dtype.kind not in "iuf":
            return None
        y = target.classes[sample.y[:, 0]].astype(float)
    is_date = np.array([schema.columns[at].kind == "date" for at in schema.feature_columns[features]])
    with np.errstate(all="ignore"):
        kept = _likeliest(values, y, is_date)
        found = (
            _comparison(values[kept], y, is_date[kept])
            if target.n_classes == 2
            else _formula(values[kept], y, is_date[kept])
        )
    if found is None:
        return None
    first, second = (schema.feature_name(features[kept[at]]) for at in (found[0], found[2]))
    return first, found[1], second


def _likeliest(values: np.ndarray, y: np.ndarray, is_date: np.ndarray) -> np.ndarray:
    """Of many columns: the dates, which say little one by one, and those most correlated with the target."""
    if len(values) <= _MAX_COLUMNS:
        return np.arange(len(values))
    ranks, outcome = np.argsort(np.argsort(values, kind="stable")), np.argsort(np.argsort(y, kind="stable"))
    strengths = np.abs(ranks @ (outcome - outcome.mean()))
    return np.sort(np.lexsort((-strengths, ~is_date))[:_MAX_COLUMNS])


def _formula(values: np.ndarray, y: np.ndarray, is_date: np.ndarray) -> tuple[int, str, int] | None:
    # Where most targets are 0, a formula that gives only that would hold on most rows.
    telling = np.flatnonzero(y != np.median(y))
    if len(telling) < _MIN_ROWS:
        return None
    telling = telling[np.argsort(y[telling], kind="stable")]
    tolerance = _TOLERANCE * np.ptp(np.quantile(y[telling], [0.25, 0.75]))
    few = telling[np.linspace(0, len(telling) - 1, _SCREENING_ROWS + 2).astype(int)[1:-1]]
    for operation, sign in PAIR_SIGNS.items():
        for first, second in _closest_pairs(operation, values[:, few], y[few], is_date):
            result = ARITHMETIC[operation].combine(values[first], values[second])
            holds = _misses(result[None], y, telling)[0] <= tolerance
            if is_date[first] and np.ptp(np.quantile(y, [0.25, 0.75])) >= _MIN_DAYS_APART:
                holds = max(holds, _is_whole_days(result, y), _is_whole_days(-result, y), key=np.sum)
            known = np.flatnonzero(np.isfinite(result))
            checked = known, np.intersect1d(known, telling)
            if all(len(rows) >= _MIN_ROWS and holds[rows].mean() >= _SHARE for rows in checked):
                is_reversed = operation == "difference" and np.cov(result[known], y[known])[0, 1] < 0
                return (second, sign, first) if is_reversed else (first, sign, second)
    return None


def _closest_pairs(operation: str, values: np.ndarray, y: np.ndarray, is_date: np.ndarray) -> list[list[int]]:
    """The pairs that come nearest on a few rows, whose targets rise. Dates can only be subtracted."""
    order = np.arange(len(values))
    is_pair = order[:, None] != order if operation == "ratio" else order[:, None] < order
    is_pair &= is_date[:, None] == is_date if operation == "difference" else ~(is_date[:, None] | is_date)
    pairs = np.argwhere(is_pair)
    misses = _medians(_misses(ARITHMETIC[operation].combine(*values[pairs.T]), y, np.arange(len(y))))[:, 0]
    return [pairs[at].tolist() for at in np.argsort(misses)[:_MAX_CHECKED] if misses[at] < np.ptp(y) / 4]


def _misses(results: np.ndarray, y: np.ndarray, rising: np.ndarray) -> np.ndarray:
    """How far the target is from a line through each formula's results, fitted by medians to some rows."""
    low, high = rising[: len(rising) // 2], rising[-(len(rising) // 2) :]
    slopes = _medians((y[high] - y[low]) / (results[:, high] - results[:, low]))
    errors = y - np.where(slopes == 0, np.nan, slopes) * results
    return np.asarray(np.abs(errors - _medians(errors[:, rising])))


def _medians(values: np.ndarray) -> np.ndarray:
    """Of each line, without its NaNs, as a column."""
    middles = np.count_nonzero(~np.isnan(values), axis=1)[:, None] // 2
    return np.take_along_axis(np.sort(values), middles, axis=1)


def _is_whole_days(seconds: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Days between two moments are counted with or without their ends and their parts."""
    errors = y - seconds / DAY
    return np.asarray(np.abs(errors - _medians(errors[None])[0]) < 1)


def _comparison(values: np.ndarray, y: np.ndarray, is_date: np.ndarray) -> tuple[int, str, int] | None:
    """One number above another tells two classes apart, or else the time between two dates does."""
    classes = [np.flatnonzero(y == code) for code in (0, 1)]
    if min(map(len, classes)) < _SCREENING_ROWS // 2:
        return None
    few = [rows[: _SCREENING_ROWS // 2] for rows in classes]
    above = [(values[:, None, rows] > values[:, rows]).mean(axis=2) for rows in few]
    is_close = (np.abs(above[1] - above[0]) >= _SCREENING_SHARE) | (is_date[:, None] & is_date)
    for first, second in np.argwhere(
        is_close & (is_date[:, None] == is_date) & ~np.eye(len(values), dtype=bool)
    ).tolist():
        gaps = [own[np.isfinite(own)] for own in ((values[first] - values[second])[rows] for rows in classes)]
        if min(map(len, gaps)) < _SCREENING_ROWS // 2:
            continue
        for lower, upper in (gaps, gaps[::-1]):
            cut = np.quantile(lower, _COMPARED_SHARE, method="higher") if is_date[first] else 0
            if min(np.mean(lower <= cut), np.mean(upper > cut)) >= _COMPARED_SHARE:
                return first, "-", second
    return None
