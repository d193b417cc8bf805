"""Every tuned number of Auto, with its reason. Its boosters start from those in `boosting/policy.py`."""

from dataclasses import dataclass, replace

from sapwood.learn.generation.policy import THOROUGH, ScreenPolicy


@dataclass(frozen=True)
class AutoPolicy:
    # --- Sizes of table, in rows
    # Fewer cannot weigh members, and get default boosting.
    min_rows: int = 20
    # Fewer get no probes, which would treble the time for 1% of a loss that is far noisier than that.
    tiny_table: int = 400
    # Under this, members are cheap, so every row is held out in turn and more kinds are fitted.
    small_table: int = 10_000
    # In cells, times the number of scores. Above it, each fold is costly.
    heavy_table: int = 2**22

    # --- Folds
    min_folds: int = 3
    tiny_folds: int = 4
    small_folds: int = 8
    # A large table needs only some of its rows held out, and each fold then learns from more. As (used, of).
    large_folds: tuple[int, int] = (4, 10)
    heavy_folds: tuple[int, int] = (2, 12)
    # Further rows do more good in training, so the folds shrink to hold about this many in all.
    enough_held_out: int = 3000
    max_folds: int = 40
    # Where most rows have one class or value, the others say how well a model does; each counts this often.
    rows_per_uncommon_row: int = 4
    # Probes only rank the choices.
    probe_folds: int = 2

    # --- Under a time limit: shares of what is left for probes, an external model, and the last steps.
    probing_share: float = 0.25
    external_share: float = 0.4
    reserved_share: float = 0.15
    # With time for fewer further probes, larger trees would not pay for theirs.
    probes_to_spare: int = 20

    # --- Boosters
    # Averaging over folds and members removes the noise that a lone booster needs lower rates for.
    lowest_rate: float = 0.05
    # Later rounds are kept only if they lower the loss by this share.
    tolerance: float = 1e-4
    # Where probes need only a sample, members are dear, and one that trails by this share wins no weight.
    furthest_behind: float = 0.015
    # A large table's best shape, unless it gets larger trees, spends its time on more rounds at a lower rate.
    first_run_factor: int = 2
    # For a table with deep interactions: larger trees, with their leaves shrunk harder.
    enlarged_leaf_factor: int = 2
    enlarged_l2_factor: int = 20
    # Deep trees on few rows and features, as in a forest: no better alone, but unlike the other members.
    decorrelated_leaf_factor: int = 4
    decorrelated_feature_divisor: int = 3
    decorrelated_subsample: float = 0.7
    # Small trees, which find few interactions and little noise.
    shallow_leaf_divisor: int = 8
    min_shallow_leaves: int = 4
    # On a tiny table, slow steps would gain less than their noise. Up to so many outputs share rounds.
    tiny_rate: float = 0.15
    tiny_rounds_share: float = 2 / 3
    tiny_sharing_outputs: int = 4

    # --- Extra trees, in all the folds together. Each one adds to the model's size and its time to predict.
    extra_trees: int = 72
    extra_feature_share: float = 0.6
    # In rows' worth of loss. They keep the line finite where classes are separable, or one is never held out.
    slope_penalty: float = 0.05
    intercept_penalty: float = 0.1

    # --- Weights
    votes: int = 20
    # In rows' worth of loss, for the sum of the squared shares.
    uneven_penalty: float = 8.0
    # From this many held-out rows, drop a member if that adds under this share to the loss.
    rows_to_drop: int = 2500
    drop_cost: float = 1e-4
    # A metric casts up to so many votes, and the weights by the loss count as many.
    metric_votes: int = 8
    # The temperature's factors are these powers of a step. Most exceed 1, as a mean is often too unsure.
    sharpness_step: float = 1.05
    sharpness_powers: range = range(-6, 13)
    # In rows' worth of loss, for the square of the factor's logarithm, so that few rows leave it near 1.
    sharpness_penalty: float = 10.0

    # --- The leaderboard's small tree is one that people can read.
    small_tree_leaves: int = 12
    # A set of more categories cannot be read at a glance, and lets a few leaves learn the rows by heart.
    # Extra trees leave such columns out too.
    max_categories: int = 32
    # It is only a yardstick, so it learns from a sample and is pruned on few folds.
    sample_cells: int = 2**18
    min_sample_rows: int = 2000
    pruning_folds: int = 3

    # --- Its additive model is a yardstick too, beside small tables of at most so many cells times scores.
    # It mostly adds under a tenth to the time. Blended, it lowered the median loss by only 0.1%.
    additive_cells: int = 2**19


AUTO = AutoPolicy()


@dataclass(frozen=True)
class Effort:
    """How much time buys accuracy. The factors multiply the numbers above."""

    folds_factor: float = 1.0
    # More rounds go with a lower rate, and with more extra trees.
    rounds_factor: float = 1.0
    n_shapes: int = 3
    # None leaves it to the probes, which take only clear winners.
    screen: ScreenPolicy | None = THOROUGH
    # Features whose member trails the best by up to this share get further members.
    rival_share: float = 0.01
    # Whether every shape runs on each of those, and in two sizes, however large the table.
    spares_nothing: bool = False


NORMAL = Effort()
EFFORTS = {
    "low": Effort(folds_factor=0.5, rounds_factor=0.6, n_shapes=2, screen=None),
    "normal": NORMAL,
    "high": Effort(
        folds_factor=2.0,
        rounds_factor=1.7,
        screen=replace(
            THOROUGH, max_rows=40_000, max_formula_rows=20_000, max_columns=24, max_formulas=18, max_keys=32
        ),
        rival_share=0.03,
        spares_nothing=True,
    ),
}
