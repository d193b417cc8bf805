"""From the window before an origin to a base forecast, rival forecasts and features."""
