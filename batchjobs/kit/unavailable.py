"""Answering 503 while the database is away."""

from typing import TypeVar

from django.db import connection
from django.http import HttpResponse

from batchjobs.kit import db

RETRY_AFTER_SECONDS = 5
Response = TypeVar("Response", bound=HttpResponse)


def unavailable(response: Response, cause: object) -> Response:
    """The next request connects afresh, and so finds a new primary."""
    db.outage.begins(cause)
    if not connection.in_atomic_block:
        connection.close()
    response.status_code, response["Retry-After"] = 503, str(RETRY_AFTER_SECONDS)
    vars(response)["_has_been_logged"] = True  # or Django logs each of them
    return response
