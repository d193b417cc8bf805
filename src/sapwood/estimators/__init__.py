"""The scikit-learn classes: each checks its arguments, calls a learner and keeps the model."""
