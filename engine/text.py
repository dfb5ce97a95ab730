"""Escape user-supplied text, so that no terminal or spreadsheet interprets it as a command."""

import re

# Control characters, line separators, bidirectional formatting characters and surrogates.
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitise_line(text: str) -> str:
    """Replace tabs and newlines in `text` by spaces, and other control characters by U+FFFD."""
    return _CONTROL_CHARACTERS.sub(lambda match: " " if match[0] in "\t\n\r" else "\ufffd", text)


def sanitise_lines(text: str) -> str:
    """Apply `sanitise_line` to each line of `text`, and keep the line breaks."""
    return "\n".join(sanitise_line(line) for line in text.splitlines())


def escape_spreadsheet_cell(text: str) -> str:
    """Return `text` sanitised, with a leading apostrophe if it could be parsed as a formula."""
    text = sanitise_line(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_csv_boolean(value: bool) -> str:
    """Return "TRUE" or "FALSE", which both R and pandas parse as booleans."""
    return "TRUE" if value else "FALSE"
