"""What importances, partial dependence and the report ask of any fitted estimator."""
