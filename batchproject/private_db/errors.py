from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import psycopg


class PrivateDatabaseError(Exception):
    """Its message is for the user."""


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, psutil.Error, psycopg.Error) as error:
        raise PrivateDatabaseError(f"Cannot {action}: {' '.join(str(error).split())}") from error
