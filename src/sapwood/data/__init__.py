"""Training rows: their labels, roles and splits, in memory or in parts."""
