"""Read a table from a file of any supported format."""

import gzip
from dataclasses import replace
from pathlib import Path

from stepaway.datasets.cells import RawTable
from stepaway.datasets.delimited import read_delimited
from stepaway.datasets.frames import read_parquet
from stepaway.datasets.options import TableOptions
from stepaway.datasets.packages import PACKAGE_READERS, read_package_file
from stepaway.datasets.user_files import check_input_file, decode_text
from stepaway.datasets.workbooks import WORKBOOK_SUFFIXES, read_workbook
from stepaway.engine.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
MAX_WORKBOOK_BYTES = 100_000_000


def read_table_file(path: Path, options: TableOptions) -> RawTable:
    """Return the cells of `path`. Its suffix gives the format; any unknown one is read as text."""
    suffix = path.suffix.lower()
    check_input_file(path, MAX_WORKBOOK_BYTES if suffix in WORKBOOK_SUFFIXES else MAX_FILE_BYTES)
    if suffix in (".zip", ".bz2", ".xz", ".rds", ".rdata", ".json"):
        raise InputError(f"{path}: save or unpack it as CSV, xlsx or Parquet first.")
    try:
        if suffix in WORKBOOK_SUFFIXES:
            table = read_workbook(path, options)
        elif suffix in PACKAGE_READERS:
            table = read_package_file(path, options.encoding)
        elif suffix in (".parquet", ".pq"):
            table = read_parquet(path)
        else:
            table = read_delimited(path.name, _read_as_utf8(path, options.encoding), options)
    except InputError, MemoryError:
        raise
    except Exception as error:  # each library has errors of its own for a malformed file
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise InputError(f"{path} cannot be read as a table: {cause}") from None
    return replace(table, path=str(path))


def _read_as_utf8(path: Path, encoding: str | None) -> bytes:
    """Return the text of `path` encoded as UTF-8, decompressing a .gz file."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        if file.seek(0, 2) > MAX_FILE_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_FILE_BYTES / 1e6:,.0f} MB, the limit.")
        file.seek(0)
        return decode_text(file.read(), path, encoding).encode()
