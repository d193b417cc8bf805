"""Training on a table that is read a part at a time, and never held whole."""
