"""Build the text, tables and charts that the Python API, the command line and the app share."""
