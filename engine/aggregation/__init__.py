"""Sum outcomes over replicates, and estimate metrics with their Monte Carlo standard errors."""
