"""Learners: from a dataset to a tree model."""
