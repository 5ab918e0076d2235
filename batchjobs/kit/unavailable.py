"""Answering 503 while the database is away."""

from typing import TypeVar

from django.db import connection
from django.http import HttpResponse

from batchjobs.kit import db

RETRY_AFTER_SECONDS = 5
Response = TypeVar("Response", bound=HttpResponse)


def unavailable(response: Response, cause: object) -> Response:
    """Turn the response into a 503, and close the connection so that the next request can find a new primary."""
    db.outage.begins(cause)
    if not connection.in_atomic_block:
        connection.close()
    response.status_code, response["Retry-After"] = 503, str(RETRY_AFTER_SECONDS)
    # Without this flag, Django would log every such response.
    vars(response)["_has_been_logged"] = True
    return response
