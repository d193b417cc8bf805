"""Forecasts from earlier origins, and what their errors set: accuracy, trust and intervals."""
