"""Build the tables of traces, batches and audits."""
