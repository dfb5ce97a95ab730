"""Render a report as text, Markdown, LaTeX, JSON or CSV, and a chart as an image."""
