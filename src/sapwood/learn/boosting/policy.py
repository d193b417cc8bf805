"""Every tuned number of boosting's defaults, with its reason. The rules that use them are in `defaults.py`,
`probes.py` and `fit.py`. A pair of numbers is a range, unless its comment says otherwise."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BoostingPolicy:
    # --- Plain boosting, without early stopping, has the settings that are customary in other libraries.
    plain_rounds: int = 100
    plain_rate: float = 0.1
    plain_leaves: int = 31
    plain_symmetric_leaves: int = 64
    plain_leaf_rows: int = 20
    # A table that is too small for those leaves still has room for this many.
    min_leaves_possible: int = 20

    # --- Validation
    # Two rows for each of the folds.
    min_rows_to_stop_early: int = 10
    n_folds: int = 5
    # One fold of a small table is too noisy to go by. As (under this many rows, folds that validate in turn).
    folds_by_rows: tuple[tuple[int, int], ...] = ((1500, 5), (5000, 4))
    # From this many rows times outputs, a round is costly, and there is one holdout whatever the rows say.
    heavy_table: int = 50_000
    # Where most rows have one class or no outcome, the others show a model's skill; each counts this often.
    rows_per_uncommon_row: int = 10
    # The loss is flat near its best round, so further held-out rows would do more good in training.
    enough_held_out: int = 8000
    held_out_shares: tuple[float, float] = (0.025, 0.2)
    # Learning from so small a share more would not repay a second fit.
    spare_share: float = 0.035
    # What is held out where no refit may follow.
    validation_fraction: float = 0.15
    # A refit's rounds grow with its rows, but no further than this from what was validated.
    max_refit_growth: float = 1.5

    # --- Rounds and rate
    # More rounds at a lower rate always help a little, so they are taken where they are cheap:
    # this many times the root of the rows, and fewer by a power of the outputs, which each cost a tree.
    rounds_per_root_row: int = 8
    min_rounds: int = 150
    max_rounds: int = 400
    max_heavy_rounds: int = 240
    outputs_power: float = 0.25
    # Smaller steps go on gaining until they have come up to this many times as far as a probe's.
    reach_beyond_probe: int = 2
    rates: tuple[float, float] = (0.03, 0.2)
    # Rows enough for one holdout make rounds dear, and smaller steps then gain under 0.1%.
    lowest_lone_rate: float = 0.05
    # A refit usually comes this many times as far as the probe, so it can begin before its rounds are known.
    likely_reach: float = 1.5
    # A run at a chosen rate stops at this many times the rounds wanted, for it gains little more.
    # Well-shrunk trees on a large table of classes have gained as much by the rounds wanted.
    overrun: float = 1.5
    # Early stopping waits for so many rounds, for steps that add up to this, and for this share more rounds.
    min_patience: int = 20
    patient_reach: int = 2
    patient_share: float = 0.2
    # The mean of several folds is steadier, and a refit goes further still, so their search waits less.
    folds_patient_share: float = 0.125
    # With no probe to go by, the rate is a power of the rows over a divisor, since large tables' rounds cost.
    unprobed_rate_power: float = 0.25
    unprobed_rate_divisor: int = 250
    unprobed_rates: tuple[float, float] = (0.03, 0.1)

    # --- Trees. With early stopping, slower and more varied ones pay.
    # More rows support more leaves: the root of the rows, over this.
    root_rows_per_leaf: int = 4
    leaves: tuple[int, int] = (12, 255)
    leaf_rows: int = 5
    l2: float = 1.0
    # A large table's many leaves gain from more: this much for each unit of log-loss, summed over its rows.
    l2_per_log_loss: float = 1 / 8000
    # A symmetric tree gives a whole level one split, so it needs more leaves and features to fit as much.
    symmetric_leaf_factor: int = 2
    min_symmetric_leaves: int = 64
    symmetric_small_table: int = 1000
    symmetric_small_leaves: int = 16
    # Its leaves may hold a single row, so on a number they are shrunk harder.
    symmetric_leaf_rows: int = 1
    symmetric_l2: float = 3.0
    # Trees differ more if each draws only some features: this many times the root of their number.
    features_per_root: int = 2
    symmetric_features_per_root: int = 3
    feature_shares: tuple[float, float] = (0.15, 0.8)
    # They also draw this share of a small table's rows, and random cuts do on any table.
    subsample: float = 0.9
    max_rows_to_subsample: int = 5000
    # The thresholds that random cuts draw for a feature; more would come near the best cut.
    random_cuts: int = 4
    # From this many rows, a tree learns about as much from a sample that is drawn by gradient size.
    # On fewer it saves little time, and cost up to 1% of the loss.
    min_rows_to_sample: int = 400_000
    sampled_rows: int = 250_000
    sampled_shares: tuple[float, float] = (0.2, 0.5)

    # --- Categories
    # Two categories have only one order, so their statistics would add nothing.
    max_unencoded_categories: int = 2
    # Sets of more categories than this are chosen by their noise; their statistics serve better alone.
    max_categories_in_sets: int = 32
    # Shrinking a category's mean, as if by this many average rows, keeps a rare one from standing out.
    category_smoothing: float = 10.0

    # --- Probes only rank the choices, so they take large steps, for the rounds wanted over this divisor.
    probe_rate: float = 0.25
    probe_rounds_divisor: int = 3
    # On a large table they learn from this share of the rows, within a range, and hold out a part as many.
    probe_share: float = 0.1
    probe_rows: tuple[int, int] = (20_000, 100_000)
    probe_held_out_per_row: float = 0.33
    # Beside one holdout, a probe that still gains after so many rounds has shown that the steps can be large.
    max_lone_probe_rounds: int = 80
    # On fewer rows, the best of several probes is the luckiest.
    min_rows_to_probe: int = 60
    # The usual settings suit rows up to this noisy: two classes are never less so.
    usual_noise: float = 4.0
    # One huge amount among the held-out rows must not forbid all learning.
    min_effective_rows: int = 100

    # --- Generated features. The screen's own numbers are in `generation/policy.py`.
    # They must lower the loss by this over the root of the held-out rows, which chance seldom does.
    generated_margin: float = 0.4
    # On a table of more cells, they would cost more memory than the user can be expected to have.
    max_cells_to_generate: int = 2**26


BOOSTING = BoostingPolicy()
