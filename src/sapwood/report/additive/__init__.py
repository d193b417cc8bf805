"""The report's sections on an additive model."""
