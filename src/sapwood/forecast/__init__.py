"""Forecasting many regular series with one model, and the backtest that says how good it is."""
