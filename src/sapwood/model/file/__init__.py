"""The model file. See docs/format.md."""
