"""Generated features: formulas and keys of several columns, found by screening a model's residuals."""
