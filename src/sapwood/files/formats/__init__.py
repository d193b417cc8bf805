"""A file for each file format, from its bytes to a grid of cells or a frame."""
