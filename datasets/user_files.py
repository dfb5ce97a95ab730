"""Validate and decode the input files that a user names."""

from pathlib import Path

lazy from bs4.dammit import UnicodeDammit

from stepaway.engine.errors import InputError
from stepaway.engine.files import record_input


def check_input_file(path: Path, max_bytes: int) -> None:
    """Record `path` as an input. Raise `InputError` if it is unreadable or exceeds `max_bytes`."""
    try:
        if path.is_char_device() or path.is_fifo():
            raise InputError(f"{path} is not an ordinary file. Save it to one first.")
        path.open("rb").close()
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    record_input(path)
    if size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes / 1e6:,.0f} MB.")


def decode_text(data: bytes, source: object, encoding: str | None = None) -> str:
    """Return `data` decoded as `encoding`. `source` names the file in error messages.

    If `encoding` is None, use the byte-order mark, or else UTF-8, or else Windows-1252.
    """
    if encoding is None:
        return UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{source} cannot be read as {encoding}: {error}.") from None
