"""Additive models: bagged boosting of lookup tables, one for each feature and for a few pairs."""
