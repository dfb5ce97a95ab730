"""Check a selection made on a user's table, where the true model is unknown."""
