"""Provide random streams and row resampling for data generation, methods and audits."""
