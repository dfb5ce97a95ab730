"""Run a study's replicates in chunks, on threads, processes or a cluster."""
