"""The work of `train`: its rows, the split that scores them, and its fits."""
