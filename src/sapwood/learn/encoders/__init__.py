"""Features that are learned from the target, out of fold."""
