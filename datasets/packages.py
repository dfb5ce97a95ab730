"""Read the files of Stata, SPSS and SAS, with their labels, missing-value codes and formats."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyreadstat

from stepaway.datasets.cells import Metadata, RawColumn, RawTable, check_shape
from stepaway.datasets.frames import declare_text
from stepaway.datasets.options import Header
from stepaway.datasets.spelling import normalize_text
from stepaway.engine.errors import InputError

PACKAGE_READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
# Display formats of dates and times. Their numbers already rise with time, so none is converted.
_DATE_FORMAT = re.compile(
    r"%-?[td].*"  # Stata
    r"|([AEJS]?DATE(TIME|AMPM)?|[DM]?TIME(AMPM)?|MOYR|QYR|WKYR|YMDHMS"  # SPSS, and some of SAS
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(DT)?(MONYY|YEAR|DATE|WKDATX|YYQC)|YYMON"
    r"|WEEKDAT[EX]|WORDDAT[EX]|WEEK[UVW]|JULIAN|TOD|HHMM|[BE]8601\D+|IS8601\D+|NLDAT\D+|EURDF\D+)"
    r"[\d.]*"
)


def read_package_file(path: Path, encoding: str | None) -> RawTable:
    """Return the table in a file whose suffix is in `PACKAGE_READERS`."""
    reader_name = PACKAGE_READERS[path.suffix.lower()]
    read_file = getattr(pyreadstat, reader_name)
    arguments: dict[str, Any] = {"disable_datetime_conversion": True}
    if reader_name != "read_por":
        arguments["encoding"] = encoding
    if reader_name not in ("read_por", "read_xport"):
        arguments["user_missing"] = True
    try:
        _, metadata = read_file(path, metadataonly=True, **arguments)
        check_shape(path.name, max(metadata.number_rows or 0, 0), metadata.number_columns)
        frame, metadata = read_file(path, **arguments)
    except (UnicodeError, pyreadstat.ReadstatError) as error:
        if isinstance(error, UnicodeError) or "encoding" in str(error):
            raise InputError(
                f"{path} has text that is not {encoding or 'UTF-8'}. Give its encoding, as in "
                "--encoding latin1."
            ) from None
        raise
    check_shape(path.name, *frame.shape)
    columns = [_convert_package_column(values, name, metadata) for name, values in frame.items()]
    header = Header(path.name, list(map(normalize_text, frame.columns)))
    return RawTable(header, columns, np.arange(1, len(frame) + 1), "package")


def _convert_package_column(values: pd.Series, name: str, file_metadata: Any) -> RawColumn:
    """Return column `name` with what pyreadstat's `file_metadata` declares about it."""
    declared_missing = values.isin(file_metadata.missing_user_values.get(name, ())).to_numpy(
        copy=True
    )
    is_text = file_metadata.readstat_variable_types[name] == "string"
    if not is_text:  # Stata and SAS store missing-value codes such as .a among the numbers
        values = values.mask(declared_missing).astype(float)
    for bounds in file_metadata.missing_ranges.get(name, ()):
        declared_missing |= values.between(bounds["lo"], bounds["hi"]).to_numpy()
    if is_text:
        return declare_text(RawColumn(values, declared_missing=declared_missing))
    labels = file_metadata.variable_value_labels.get(name, {}).items()
    measurement = file_metadata.variable_measure.get(name)
    column_metadata = Metadata(
        measurement=None if measurement == "unknown" else measurement,
        value_labels={
            float(code): normalize_text(text) for code, text in labels if not isinstance(code, str)
        },
    )
    if _DATE_FORMAT.fullmatch(file_metadata.original_variable_types.get(name) or ""):
        column_metadata = replace(column_metadata, stored_type="date")
    return RawColumn(values, column_metadata, declared_missing)
