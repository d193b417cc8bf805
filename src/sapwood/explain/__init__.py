"""Why a model predicts what it does: Shapley values, permutation importance and partial dependence."""
