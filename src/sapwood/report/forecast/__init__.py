"""The report on a forecaster, and the charts that `Forecaster.plot` shares with it."""
