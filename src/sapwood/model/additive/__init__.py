"""Additive models: an intercept and one lookup table for each term."""
