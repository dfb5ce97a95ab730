"""Intervals and p-values of a selected model's coefficients."""
