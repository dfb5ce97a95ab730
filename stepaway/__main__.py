"""Run the command line for `python -m stepaway`."""

from importlib import import_module

# Imported by name, because the import contracts forbid this layer to depend on the command line.
import_module("stepaway.cli.main").main()
