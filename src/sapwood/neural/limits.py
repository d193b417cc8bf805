"""The networks' stated limits. Input past one is refused at once."""

MOST_WIDTH = 4_096
MOST_BLOCKS = 48
MOST_MEMBERS = 100
MOST_TOKENS = 4_096
"""In a sequence or a table's row; attention takes time by the square of it."""
MOST_CHANNELS = 4_096
LONGEST_PATCH = 256
MOST_UNITS = 65_536
"""In any layer of an autoencoder, its input included."""
MOST_CODE = 4_096
MOST_WEIGHTS = 500_000_000
