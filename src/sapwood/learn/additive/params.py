"""What the user asked of an additive model."""

from dataclasses import dataclass

from sapwood.learn.objectives.base import Objective


@dataclass(frozen=True)
class AdditiveParams:
    """Checked arguments. The objective is a smooth loss of each row alone."""

    objective: Objective
    n_pairs: int | None = None  # at most; None keeps those that pay on held-out rows
    max_bands: int | None = None
    interactions: tuple[tuple[int, ...], ...] = ()  # groups of columns that may share a term
    log_target: bool = False
