"""Gradient boosting: one loop that drives shards, whether they are threads or workers."""
