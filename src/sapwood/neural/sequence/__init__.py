"""The sequence transformer, from scratch or pretrained."""
