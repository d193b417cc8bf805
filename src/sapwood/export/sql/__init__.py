"""A tree model as one SELECT over the user's own table."""
