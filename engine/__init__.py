"""Statistics and batch execution. Data flows one way: generate, select, evaluate, aggregate, store.

The engine contains no terminal code, and reads no scenario files or data tables.
"""
