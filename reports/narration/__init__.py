"""Describe traces, batches and audits in sentences. `narrator.py` dispatches a trace's frames."""
