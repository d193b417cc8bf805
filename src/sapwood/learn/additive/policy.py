"""Every tuned number of additive models, with its reason."""

from dataclasses import dataclass


@dataclass
class AdditivePolicy:
    max_features: int = 10_000
    max_bands: int = 254
    min_band_rows: int = 3
    max_categories: int = 2**16 - 2
    common_share: float = 0.01
    chunk_rows: int = 2**16
    max_chunk_scores: int = 2**19
    chunk_uncommon_rows: int = 2**12
    latest_share: float = 0.2
    max_residual: float = 4.0
    l2_rows: float = 2.0
    pair_l2_rows: float = 4.0
    first_budget: float = 0.2
    growth: float = 1.1
    max_budget: float = 16.0
    max_pair_budget: float = 8.0
    smoothing: float = 0.3
    pair_smoothing: float = 0.1
    greed: float = 1.0
    least_amount: float = 0.05
    patience: int = 6
    tolerance: float = 1e-4
    max_sweeps: int = 150
    screen_bands: int = 12
    screen_rows: int = 2**14
    screen_cells: int = 2**26
    pair_bands: int = 32
    pairs_per_feature: float = 3
    max_pairs: int = 64
    pair_cost: float = 1e-4
    band_price: float = 0.1
    band_share: float = 2e-6
    pair_band_price: float = 0.3
    digit_price: float = 0.3
    digit_share: float = 0.004


ADDITIVE = AdditivePolicy()
