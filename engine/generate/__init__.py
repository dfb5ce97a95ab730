"""Draw a replicate's data."""
