"""From tables as users hold them to numbers that learners can use."""
