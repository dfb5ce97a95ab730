"""The scenario and lesson formats, and the bundled files."""
