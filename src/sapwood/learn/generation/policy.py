"""Every tuned number of the screen, with its reason. A score counts standard deviations of chance."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ScreenPolicy:
    # --- What bounds its time and memory, whatever the table's size
    max_rows: int = 20_000
    max_outputs: int = 4
    # Of each kind, the columns that the trees gained most from.
    max_columns: int = 16
    # So many of the best candidates are each tried with one more column.
    n_extended: int = 8
    max_key_columns: int = 4

    # --- Formulas stand in for staircases of splits, so they are sought in what a few trees leave: those
    # whose learning rates add up to this. A finished model has built most of each staircase.
    early_reach: float = 1.5
    max_formula_rows: int = 10_000
    max_formulas: int = 12
    # There are none unless the best pair scores the first of these, and each must score the second.
    min_formula_scores: tuple[float, float] = (3.0, 1.0)
    # Formulas of three columns are many, so their best is luckier by about this.
    third_column_cost: float = 0.5
    # A number is set against its mean in a category only if that explains this share of its variance,
    # and only the means that explain most are tried.
    min_explained_share: float = 0.2
    max_means: int = 16
    # The result must outscore the number alone by this. Those that only stood in for it did a little harm.
    mean_margin: float = 4.0

    # --- Keys hold what trees cannot learn, so they are sought in what this share of the rounds leaves. By
    # the last round, the trees have learned their training rows by heart.
    later_share: float = 0.4
    max_keys: int = 24
    # A weak key's encodings are noise that the trees fit. The pair of scores is as for formulas.
    min_key_scores: tuple[float, float] = (3.0, 2.0)
    # A column that has more distinct values, as a share of the rows, repeats too few.
    max_distinct_share: float = 0.6
    # Columns of more categories get further keys, in proportion to their share of the trees' gain.
    many_categories: int = 32

    # --- Residuals
    n_parts: int = 5
    # Larger gradients are cut to this quantile's, so that no few rows decide.
    largest_quantile: float = 0.995
    shrinkage_rows: float = 10.0
    # A chosen candidate takes this share of what it explains, so that the next is unlike it.
    step: float = 0.5


THOROUGH = ScreenPolicy()
# For default boosting, whose whole fit may take half a second. Its probes stop sooner than a member does.
QUICK = ScreenPolicy(
    max_rows=10_000,
    max_columns=8,
    n_extended=3,
    max_key_columns=3,
    max_formula_rows=5000,
    max_formulas=8,
    max_means=8,
    min_formula_scores=(6.0, 1.0),
    later_share=0.7,
    max_keys=8,
    min_key_scores=(5.0, 2.5),
)
# Where the probes use a sample, the fit that follows pays for a closer look at formulas.
BESIDE_A_SAMPLE = replace(QUICK, max_rows=20_000, max_formula_rows=20_000, max_formulas=THOROUGH.max_formulas)
