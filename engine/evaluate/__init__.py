"""Evaluation of a method's final model against the true model and the holdout rows."""
