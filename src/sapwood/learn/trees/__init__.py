"""Learners of exact trees, alone or in ensembles."""
