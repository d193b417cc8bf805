"""Gradient boosting: planning a fit as a few runs of the `engine`."""
