"""From a table's rows to an entry for every period of each series."""
