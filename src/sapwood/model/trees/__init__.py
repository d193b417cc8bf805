"""The one tree model."""
