"""Paths from a simple model to a complex one, and the choice of a point along them."""
