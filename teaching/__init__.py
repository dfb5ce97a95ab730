"""Lessons, handouts, homework, and the themed variable names of blind mode."""
