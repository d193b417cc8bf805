"""The tuned numbers of forecasting, with their reasons. Those that only a kernel reads stand beside it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ForecastPolicy:
    # --- The window of history that a forecast reads: so many of the longest cycles, within this range.
    window_cycles: int = 6
    window_range: tuple[int, int] = (120, 1100)
    min_window_cycles: int = 3

    # --- Training rows are samples of (series, origin, step): so many for each known target, within a range.
    rows_per_value: float = 1.5
    row_range: tuple[int, int] = (6000, 150_000)
    # Reading a window costs more than describing a step, so each origin serves several.
    steps_per_origin: int = 6
    window_per_step: int = 80
    # An origin's age is a uniform draw to this power, which favours the recent.
    recency: float = 1.5
    # Labels are clipped beyond this many scales, or beyond all but this share of them if that is further.
    max_label: float = 20.0
    clipped_share: float = 0.001
    # After so many equal values, a series is forecast to stay as it is.
    constant_after: int = 6
    # A series with no negative value gets no negative forecast, unless this share of all values is negative.
    negative_share: float = 0.02
    # A category's mean label is shrunk as if by so many rows of the overall mean.
    category_prior: float = 30.0
    # A past column may lead the target by up to two horizons, within this range; so many rows tell by how much.
    lead_range: tuple[int, int] = (24, 100)
    lead_rows: int = 10_000

    # --- The blend of rival forecasts
    blend_rows: int = 20_000
    # The penalty that draws it to the base forecast, in distinct targets.
    blend_penalty: float = 60.0
    blend_passes: int = 3

    # --- The trees
    # Rounds times the rate grow with the distinct targets, to half the most at so many. Trees overfit one
    # short series: in full they raise its error by up to a seventh.
    most_reach: float = 6.0
    half_reach_targets: int = 700
    learning_rate: float = 0.15
    # A large table gains from a round for every so many distinct targets, at a lower rate.
    targets_per_round: int = 300
    max_rounds: int = 120
    lowest_rate: float = 0.1
    targets_per_leaf: int = 500
    leaf_range: tuple[int, int] = (6, 48)
    # Rows share targets, so a leaf's size counts distinct ones.
    leaf_targets: int = 40
    leaf_penalty: float = 1.0
    feature_fraction: float = 0.5
    max_bins: int = 63

    # --- The backtest
    # It holds out at most this share of a series, or half of one that is shorter than a few horizons.
    held_out_shares: tuple[float, float] = (0.15, 0.25)
    # It wants so many (series, origin) pairs, and this range of origins in each series.
    wanted_windows: int = 2000
    origin_range: tuple[int, int] = (4, 16)
    # But it takes fewer origins where it would hold more forecasts than this in memory.
    max_forecasts: int = 2_000_000
    # Few series are tested over more periods, so that all together have this many.
    wanted_periods: int = 400
    # Series that end at different times need a fit each, or one's past would be another's future.
    cutoff_quantiles: tuple[float, ...] = (0.05, 0.5, 0.9)
    levels: tuple[float, ...] = (0.5, 0.8, 0.9, 0.95)

    # --- The share of the learned correction that is added. It is drawn to the usual one by a penalty on the
    # square of the distance, beside the logarithm of the backtest's error; harder with under so many windows.
    usual_trust: float = 0.75
    trust_pull: float = 0.1
    trust_errors: float = 4.0

    # --- Intervals
    spread_rows: int = 20_000
    spread_penalty: float = 2.0
    # The errors' own quantiles count as much as a t distribution's once so many errors are independent.
    shape_errors: float = 50.0
    # With no backtest, errors are taken to be so many of the spreads that their windows suggest.
    untested_size: float = 1.3

    # --- A new series is forecast from so many recent rows of the others, by categories that so many share.
    newcomer_rows: int = 4000
    min_sharing: int = 3


FORECAST = ForecastPolicy()
