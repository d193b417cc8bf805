"""The table transformer."""
