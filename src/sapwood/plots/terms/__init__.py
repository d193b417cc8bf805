"""Pictures of an additive model's terms: curves, lists of levels and heat maps."""
