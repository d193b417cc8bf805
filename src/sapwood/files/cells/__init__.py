"""Giving a column of text its type."""
