"""An additive model as a table of bands, a rating table or a scorecard."""
