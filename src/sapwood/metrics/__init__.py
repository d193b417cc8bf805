"""How good predictions are, for stopping, blending and reporting alike."""
