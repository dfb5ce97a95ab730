"""The Step tab, and the trace and replicate views that it shares with lessons."""
