"""Building blocks that run both interpreted and compiled."""
