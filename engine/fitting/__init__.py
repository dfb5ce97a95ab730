"""A fitted model, and the operations that a search requires of any family's fit."""
