"""Write and read run files, and export per-replicate rows."""
