"""Describe the charts of traces and batches, independently of how they are drawn."""
