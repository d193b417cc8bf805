"""The work of `forecast`: a file of series as a table, and what comes of it."""
