"""A regular package, so that one of this name among the installed ones cannot hide it."""
