"""Learning prediction intervals from a model's out-of-fold errors."""
