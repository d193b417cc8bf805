"""Every tuned number of additive models, with its reason.

An amount is a number of whole boosting steps. A price is in units of chi-squared: what fitting noise gains.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class AdditivePolicy:
    # --- Axes
    # Each feature keeps a table for every bag, and a dense line of the rows even if it is sparse.
    max_features: int = 10_000
    # With the missing line, an ordered feature's lines fit in a byte, and a category's in two.
    max_bands: int = 254
    max_categories: int = 2**16 - 2
    # A value that this share of the rows have does not become an edge unless a float32 holds it exactly.
    common_share: float = 0.01

    # --- Rows
    # A chunk takes 300 bytes a row, which stays in cache. It grows to hold enough rows of a rare class.
    chunk_rows: int = 2**16
    chunk_uncommon_rows: int = 2**12
    max_chunk_scores: int = 2**19
    # By time, these rows choose the sweeps and the pairs.
    latest_share: float = 0.2
    # The cost of max_bands takes a fit for each bag, so no more bags are scored than give so many rows.
    enough_held_out: int = 20_000

    # --- Steps
    # Under a log or logistic link. A whole sweep trusts one quadratic, so no row may pull further.
    max_residual: float = 2.5
    # In typical rows, added to each side of a cut. This keeps the thin ends of a curve calm.
    l2_rows: float = 16.0
    pair_l2_rows: float = 12.0
    # The amount of a sweep grows, so that noisy tables stop precisely and clean ones still get far.
    first_amount: float = 0.2
    growth: float = 1.1
    max_amount: float = 64.0
    max_pair_amount: float = 8.0
    # The share of the amount that every term gets as smooth steps. Most pairs are noise, and get less.
    smoothing: float = 0.6
    pair_smoothing: float = 0.25
    # Greedy steps follow this power of a term's gain. At 1, noise terms get enough to cost 0.5% of the loss.
    greed: float = 5.0
    # A term waits until it is owed this much, which spares most passes over the rows.
    least_amount: float = 0.05
    # In sweeps, each of which adds a tenth to all before it. Twice the patience changed no real table's loss.
    patience: int = 6
    # Over several chunks, the held-out rows need a pass of their own, and the loss moves slowly.
    judged_every: int = 4
    tolerance: float = 1e-4
    max_sweeps: int = 150

    # --- Pairs
    # The screen visits at most so many rows x pairs x outputs, on a sample if need be.
    screen_cells: int = 2**26
    screen_rows: int = 2**14
    screen_bands: int = 16
    # Each bag tries so many. Five a feature lowered no loss.
    pairs_per_feature: int = 3
    max_pairs: int = 64
    # The pairs' tables share so many cells. Where pairs are few, 64 bands lower the loss by 1% to 5% from 32.
    pair_cells: int = 160_000
    pair_bands: tuple[int, int] = (16, 64)
    # Rarer categories share a pair's line for unseen ones.
    pair_categories: int = 32
    # The share of the held-out loss that each pair must save. Twice this costs some tables 5% of their error.
    pair_cost: float = 5e-4
    # For there to be any, the standard errors that they must save; more if that is a small share of the loss.
    pair_evidence: float = 1.0
    small_pair_gain: float = 0.0075
    small_pair_evidence: float = 3.0
    n_pair_counts: int = 12
    # The share of a pair's rows that is spread over its empty cells while it is pruned and shortened.
    padding: float = 0.1

    # --- Short tables. Together these leave about a fifth of the cells, for about 0.2% of the loss.
    # The price of an edge of a curve and of a pair, but on a long table so much for each row.
    edge_prices: tuple[float, float] = (0.1, 0.15)
    edge_price_per_row: float = 2e-5
    # It is at most this share of the term's own sum of squares, or many weak terms would lose their shape.
    edge_shares: tuple[float, float] = (5e-4, 1e-3)
    least_prices: tuple[float, float] = (0.01, 0.001)
    # A pair whose sum of squares is under this price is rounding error.
    least_pair: float = 1e-3
    # Under max_bands each line is read and signed, so an edge must save what chance would.
    banded_edge_price: float = 1.0
    # Each further digit adds this share to an edge's price; under max_bands, this share of the squares.
    digit_price: float = 0.3
    digit_share: float = 0.004

    # --- Standard errors
    # Enough smooth steps to fit a dozen degrees of freedom.
    bias_amount: float = 50.0
    # Eight bags give a rough variance, so a band takes at least the mean over this share of rows each side.
    variance_span: float = 0.06
    # Student's t for seven degrees of freedom, over the normal's 1.96.
    error_factor: float = 1.2


ADDITIVE = AdditivePolicy()
