"""The most that an upload may hold. What was stored before a limit existed is not checked."""

from service.core.errors import InvalidInput

MAX_ROWS = 5_000_000
MAX_FEATURES = 1000
# A spreadsheet's own limits.
MAX_COLUMNS = 16_384
MAX_VALUE_LENGTH = 32_767
MAX_CELLS = 200_000_000
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_NAME_LENGTH = 200
TOO_LONG = f"is longer than {MAX_VALUE_LENGTH:,} characters"


def check_table_size(rows: int, columns: int) -> None:
    """The header, titles and totals may come on top of MAX_ROWS, so this allows for them."""
    if rows > MAX_ROWS + 100 or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InvalidInput(
            f"An upload can have at most {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells, but this one reaches {rows:,} rows of {columns:,}."
        )


def check_feature_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise InvalidInput(f"A data set can have at most {MAX_FEATURES:,} features; ignore some.")
