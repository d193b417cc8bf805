"""Auto: unlike members on the same folds, and their blend."""
