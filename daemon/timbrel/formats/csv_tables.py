"""Parsing of CSV files in any common encoding and dialect, with columns identified by heading."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

from timbrel.common.encoding import decode_text
from timbrel.common.errors import TimbrelError
from timbrel.formats.text_normalization import normalize_text

_DELIMITERS = ",;\t|"
_MAX_HEADER_ROW = 30

type Row = tuple[int, dict[str, str]]
"""A line number, and the cells by column name."""


def read_table(
    data: bytes, headings_by_column: Mapping[str, Sequence[str]], required_columns: Sequence[str]
) -> Iterator[Row]:
    """Yield the non-empty rows below the header, with the columns in `headings_by_column`.

    The header is the first row that has all `required_columns`, and it determines the delimiter.
    """
    rows, header, columns = _find_header(decode_text(data), headings_by_column, required_columns)
    for column in set(filter(None, columns)):
        duplicates = [cell for cell, name in zip(header, columns, strict=True) if name == column]
        if len(duplicates) > 1:
            raise TimbrelError(f"the columns {duplicates} all mean `{column}`; keep one")
    return _map_cells_to_columns(rows, header, columns)


def _find_header(
    text: str, headings_by_column: Mapping[str, Sequence[str]], required_columns: Sequence[str]
) -> tuple[Iterator[tuple[int, list[str]]], list[str], list[str | None]]:
    """Return the rows below the header, the header's cells, and the column name of each cell."""
    column_by_heading = {
        _normalize_heading(heading): column
        for column, headings in headings_by_column.items()
        for heading in headings
    }
    for delimiter in _DELIMITERS:
        rows = _parse_rows(text, delimiter)
        with suppress(TimbrelError):  # quoting may be invalid under the wrong delimiter
            for _, header in islice(rows, _MAX_HEADER_ROW):
                columns = [column_by_heading.get(_normalize_heading(cell)) for cell in header]
                if set(required_columns) <= set(columns) and len(header) > 1:
                    return rows, header, columns
    expected = " and ".join(f"`{headings_by_column[column][0]}`" for column in required_columns)
    raise TimbrelError(f"found no header row with {expected} among its columns")


def _map_cells_to_columns(
    rows: Iterator[tuple[int, list[str]]], header: list[str], columns: list[str | None]
) -> Iterator[Row]:
    for line_number, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise TimbrelError(
                f"line {line_number} has {len(cells)} cells under {len(header)} headings; "
                "put quotes around a cell that holds the separator"
            )
        if cells != header:
            pairs = zip_longest(columns, cells, fillvalue="")
            yield line_number, {name: _unescape_formula(cell) for name, cell in pairs if name}


def _parse_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise TimbrelError(f"line {reader.line_num} is not valid CSV: {error}") from None


def _normalize_heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", normalize_text(cell))


def _unescape_formula(cell: str) -> str:
    """Strip the apostrophe that prevents a spreadsheet from evaluating `cell` as a formula."""
    return re.sub(r"^'(?=[=+\-@'])", "", cell.strip())
