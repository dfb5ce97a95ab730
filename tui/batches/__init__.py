"""The Batches tab."""
