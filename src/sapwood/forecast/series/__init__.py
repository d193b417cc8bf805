"""From a user's table to regular series, and back."""
