"""Making a partition's errors name rows as the whole input counts them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_PLACE = re.compile(r"(\b(?:in|for|measuring|and) (?:row|query) )(\d+)")
_TRIANGLE = "does not obey the triangle inequality"


@contextmanager
def counting_from(row: int, query: int = 0) -> Iterator[None]:
    """Errors raised inside count rows from `row`, and queries from `query`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ValueError) and error.args and isinstance(error.args[0], str):
            error.args = (_moved(error.args[0], row, query), *error.args[1:])
        if hasattr(error, "__notes__"):
            error.__notes__ = [_moved(note, row, query) for note in error.__notes__]
        raise


def _moved(message: str, row: int, query: int) -> str:
    if row and _TRIANGLE in message:
        return f"counting from row {row}, {message}"
    is_of_queries = message.startswith(("queries", "query_groups"))

    def move(place: re.Match[str]) -> str:
        first = query if is_of_queries or "query" in place[1] else row
        return f"{place[1]}{int(place[2]) + first}"

    return _PLACE.sub(move, message)
