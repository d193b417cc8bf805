"""Reading an additive model: its terms, and what each column adds to a row."""
