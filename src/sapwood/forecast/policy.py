"""The tuned numbers of forecasting, with their reasons. Those that only a kernel reads stand beside it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ForecastPolicy:
    # --- A forecast reads so many of the longest cycles, within this range of periods, or at least a few.
    window_cycles: int = 6
    window_range: tuple[int, int] = (120, 1100)
    min_window_cycles: int = 3

    # --- Training rows are samples of (series, origin, step): so many for each target, within a range.
    rows_per_value: float = 1.5
    row_range: tuple[int, int] = (6000, 150_000)
    # Reading a window costs more than describing a step, so an origin serves several: more if it is long.
    steps_per_origin: int = 6
    window_per_step: int = 80
    # An origin's age is a uniform draw to this power, which favours the recent.
    recency: float = 1.5
    # With no pooled season, origins in the first two cycles are skipped, up to this share of a series.
    skipped_share: float = 0.65
    # Labels are clipped at this many scales. Totals need the tail, so it cuts no more than this share.
    max_label: float = 20.0
    clipped_share: float = 0.001
    # After so many equal values, a series is forecast to stay as it is.
    constant_after: int = 6
    # A series with no negative value gets no negative forecast, unless this share of values cross zero.
    negative_share: float = 0.02

    # --- What describing a row learns first
    # A category's mean label is shrunk as if by so many rows of the overall mean.
    category_prior: float = 30.0
    # A young series borrows the mean season of so many or more others, from up to so many of their values.
    pooled_series: int = 5
    pooled_cells: int = 300_000
    # A past column may lead the target by up to two horizons, within this range; so many rows tell how far.
    lead_range: tuple[int, int] = (24, 100)
    lead_rows: int = 10_000

    # --- The blend of rival forecasts has a few dozen weights, which more rows would hardly change.
    blend_rows: int = 20_000
    # The penalty that draws it to the base forecast, in distinct targets.
    blend_penalty: float = 60.0
    # Of reweighting, from the squared error to the absolute.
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
    # Eight leaves in place of 31 cost long hourly tables about 7%, and gain short ones up to as much.
    targets_per_leaf: int = 500
    leaf_range: tuple[int, int] = (6, 48)
    # Rows share targets, so a leaf's size counts distinct ones. A mean is shrunk as if by that many more.
    leaf_targets: int = 40
    leaf_penalty: float = 1.0
    feature_fraction: float = 0.5
    max_bins: int = 63

    # --- The backtest
    # It holds out the first share of a series, or up to the second where few series would test under so many
    # periods in all; and always a horizon, or half of a series that is shorter than two.
    held_out_shares: tuple[float, float] = (0.15, 0.25)
    wanted_periods: int = 400
    # It wants so many (series, origin) pairs, and this range of origins in each series.
    wanted_windows: int = 2000
    origin_range: tuple[int, int] = (4, 16)
    # But it takes fewer origins where it would hold more forecasts than this in memory.
    max_forecasts: int = 2_000_000
    # Series that end at different times need a fit each, or one's past would be another's future.
    cutoff_quantiles: tuple[float, ...] = (0.05, 0.5, 0.9)
    levels: tuple[float, ...] = (0.5, 0.8, 0.9, 0.95)

    # --- The share of the learned correction that is added. Three quarters beat all of it on most tables.
    usual_trust: float = 0.75
    # The squared distance from that costs this much beside the logarithm of the backtest's error, and twice
    # as much while only so many whole forecasts are tested.
    trust_pull: float = 0.1
    trust_errors: float = 4.0

    # --- Intervals
    spread_rows: int = 20_000
    # In independent errors. A penalty of 10 or 50 gives worse interval scores.
    spread_penalty: float = 2.0
    # The errors' own quantiles count as much as a t distribution's once so many errors are independent.
    shape_errors: float = 50.0
    # Errors shrink by this power of the share of rows that the backtest's models saw. Without that, 80%
    # intervals held 82% on tables of many series.
    learning_power: float = 0.1
    # With no backtest, errors are taken to be so many of the spreads that their windows suggest.
    untested_size: float = 1.3

    # --- A new series is forecast from so many recent rows of the others, by categories that so many share.
    newcomer_rows: int = 4000
    newcomer_reach: float = 4.0
    min_sharing: int = 3


FORECAST = ForecastPolicy()
