"""What all routes of the HTTP API share: checking tokens, reading bodies, and answering with refusals.

Another app adds its routes to `api`, in a module that it names in `hooks.routes`.
"""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.db import Error, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Schema
from ninja.errors import AuthenticationError
from ninja.security import HttpBearer
from pydantic import ConfigDict

from batchjobs.kit import db
from batchjobs.kit.refusals import Refusal, details_of, message_of
from batchjobs.kit.text import storable
from batchjobs.kit.unavailable import unavailable
from batchjobs.models import Client
from batchjobs.models.client import token_hash

MOST_BYTES = 5 * 1024 * 1024
_STATUS_BY_CODE = {"malformed": 400, "forbidden": 403, "not_found": 404, "conflict": 409, "too_large": 413}


class Fault(Schema):
    row: int | None = None
    line: int | None = None
    field: str
    message: str


class RefusalBody(Schema):
    model_config = ConfigDict(title="Refusal")

    detail: str
    errors: list[Fault] = []


class ClientToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Client | None:
        return Client.objects.filter(token_hash=token_hash(token), revoked=False).first()


api = NinjaAPI(
    title="Batchjobs API",
    version="1",
    urls_namespace="batchjobs-api",
    auth=ClientToken(),
    description="A request is answered once it is stored, and worked on afterwards. Without an answer, send it again.",
)


@api.exception_handler(ValidationError)
def _refused(request: HttpRequest, refusal: Any) -> HttpResponse:
    body = {"detail": storable(message_of(refusal)), "errors": details_of(refusal).get("faults", [])}
    return JsonResponse(body, status=_STATUS_BY_CODE.get(getattr(refusal, "code", ""), 422))


@api.exception_handler(AuthenticationError)
def _unknown_client(request: HttpRequest, error: Any) -> HttpResponse:
    refusal = {"detail": "Send a valid token as “Authorization: Bearer TOKEN”.", "errors": []}
    return JsonResponse(refusal, status=401, headers={"WWW-Authenticate": "Bearer"})


@api.exception_handler(Error)
def _database_down(request: HttpRequest, error: Any) -> HttpResponse:
    if not (db.is_transient(error) or isinstance(error, InterfaceError | OperationalError)):
        raise error
    refusal = {"detail": "The database cannot be reached. Send the same request again.", "errors": []}
    return unavailable(JsonResponse(refusal), error)


def client_for(request: HttpRequest, sort: str, name: str) -> Client:
    client: Client = request.auth  # type: ignore[attr-defined]
    if name not in client.granted(sort):
        raise Refusal(f"This token may not be used for {storable(name, 100)}.", code="forbidden")
    return client


def body_of(request: HttpRequest) -> bytes:
    """Read the request's body. `request.body` is not used, because it stops at the host project's own limit."""
    declared = request.headers.get("Content-Length", "")
    is_declared_large = declared.isdecimal() and int(declared) > MOST_BYTES
    # Django reads nothing of a chunked request. A WSGI server that has joined the chunks sets `wsgi.input_terminated`,
    # and its stream can then be read directly.
    stream = request.META["wsgi.input"] if not declared and request.META.get("wsgi.input_terminated") else request
    if is_declared_large or len(body := stream.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise Refusal(f"A request holds at most {MOST_BYTES // 2**20} MB.", code="too_large")
    if not body and "Transfer-Encoding" in request.headers:
        raise Refusal("This web server does not pass on chunked requests. Send a Content-Length.", code="malformed")
    return bytes(body)


def parse_json(body: bytes, number: Callable[[str], Any] = Decimal) -> Any:
    """Parse the body, or refuse it. `number` converts NaN, infinities, and numbers with a fraction or an exponent."""
    try:
        return json.loads(body, parse_float=number, parse_constant=number, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise Refusal(f"The body is not valid JSON: {storable(str(error), 200)}", code="malformed") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return unique
