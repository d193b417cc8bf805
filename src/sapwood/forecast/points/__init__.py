"""Learning point forecasts: a blend and trees that correct the base forecast."""
