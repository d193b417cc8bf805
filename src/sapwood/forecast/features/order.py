"""The order of a row's features, and of an origin's facts. Saved models depend on that of the features.

A row has these parts: the rivals, those of each season, the step's features, the profile of each season, the
window's features, each past column, each known column, the static columns, and the calendar.
"""

# Rival forecasts, as their distance from the base forecast in scales.
(
    TO_LAST_VALUE,
    TO_NEAR_LEVEL,
    TO_RECENT_MEAN,
    TO_LONG_MEAN,
    MORE_DRIFT,
    TO_WHOLE_SLOPE,
    TO_RECENT_SLOPE,
    MORE_SEASON,
    MORE_EFFECT,
    TO_ZERO_BY_SHARE,
    TO_ZERO_IF_SPARSE,
    MULTIPLIED_EFFECT,
    N_RIVALS,
) = range(13)
TO_LAST_CYCLE, TO_MOVED_CYCLE, TO_MEAN_CYCLE, TO_NEARBY_PHASES, RIVALS_PER_SEASON = range(5)

# The step's features. Amounts are in scales.
(
    STEP,
    BASE,
    STEP_LEVEL,
    NEAR_RATE,
    FAR_RATE,
    RECENT_ZERO_SHARE,
    NEAR_RMSE,
    FAR_RMSE,
    SECOND_LAST,
    THIRD_LAST,
    DRIFT,
    N_STEP_FEATURES,
) = range(12)

# What all steps of an origin share, but for a past column at its lead.
PROFILE_BELIEF, PROFILE_DECAY, FEATURES_PER_SEASON = range(3)
TRAILING_ZEROS, CAPPED_COUNT, N_WINDOW_FEATURES = range(3)
PAST_VALUE, PAST_LAST, PAST_SECOND_LAST, PAST_AT_LEAD, FEATURES_PER_PAST = range(5)

KNOWN_VALUE, KNOWN_NOW, KNOWN_CHANGE, KNOWN_BEFORE, KNOWN_LAST_CYCLE, FEATURES_PER_KNOWN = range(6)

# The columns of `Described.facts`, which has a line for each origin.
SCALE, LEVEL, NEAR_ERROR, FAR_ERROR, COUNT, GAP, LOWEST, HIGHEST, ZERO_SHARE, N_FACTS = range(10)
