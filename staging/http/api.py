from typing import Any

from django.core.exceptions import ValidationError
from django.db import DataError, Error, IntegrityError, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError
from ninja.security import HttpBearer

from batchjobs.kit import db
from batchjobs.kit.refusals import Refusal, details_of, message_of
from batchjobs.kit.unavailable import unavailable
from staging.errors import errorlog
from staging.http import schemas
from staging.http.receiving import receive
from staging.kinds import RegisteredKind, kinds
from staging.models import PENDING, Client, Receipt
from staging.models.client import token_hash
from staging.posting.lanes import holder_of
from staging.posting.results import result_of

_STATUS_BY_CODE = {"malformed": 400, "forbidden": 403, "not_found": 404, "conflict": 409, "too_large": 413}


class ClientToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Client | None:
        return Client.objects.filter(token_hash=token_hash(token), revoked=False).first()


api = NinjaAPI(
    title="Staging API",
    version="1",
    urls_namespace="staging",
    auth=ClientToken(),
    description="Rows are answered for once they are stored, and posted afterwards. In a request, rows count from 0, "
    "and a document's lines from 1.",
)


@api.exception_handler(ValidationError)
def _refused(request: HttpRequest, refusal: Any) -> HttpResponse:
    body = {"detail": message_of(refusal), "errors": details_of(refusal).get("faults", [])}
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


def _client_for(request: HttpRequest, kind: RegisteredKind) -> Client:
    client: Client = request.auth  # type: ignore[attr-defined]
    if kind.name not in client.kinds:
        raise Refusal(f"This token may not be used for {kind}.", code="forbidden")
    return client


def _body_of(request: HttpRequest) -> bytes:
    """Read here, since `request.body` stops at the host project's own, usually lower, limit."""
    declared = request.headers.get("Content-Length", "")
    is_declared_large = declared.isdecimal() and int(declared) > schemas.MOST_BYTES
    # Django reads nothing of a chunked request. A WSGI server that has joined the chunks says so.
    stream = request.META["wsgi.input"] if not declared and request.META.get("wsgi.input_terminated") else request
    if is_declared_large or len(body := stream.read(schemas.MOST_BYTES + 1)) > schemas.MOST_BYTES:
        raise Refusal(f"A request holds at most {schemas.MOST_BYTES // 2**20} MB.", code="too_large")
    if not body and "Transfer-Encoding" in request.headers:
        raise Refusal("This web server does not pass on chunked requests. Send a Content-Length.", code="malformed")
    return bytes(body)


def _add_routes(kind: RegisteredKind) -> None:
    schema = schemas.row_schema(kind)
    one = schemas.described(schema)
    body = {"anyOf": [one, {"type": "array", "items": one, "minItems": 1, "maxItems": schemas.MOST_ROWS}]}

    @api.post(
        f"/staging/{kind}",
        operation_id=f"send-{kind}",
        summary="Send one row or many, stored all or nothing",
        tags=[kind.label],
        response={202: schemas.Accepted, frozenset({400, 401, 403, 409, 413, 422, 503}): schemas.RefusalBody},
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}},
    )
    def send(request: HttpRequest) -> HttpResponse:
        client = _client_for(request, kind)
        try:
            answers = receive(kind, client, schemas.parse(kind, schema, _body_of(request)))
        except (IntegrityError, DataError) as error:
            raise Refusal(f"The staging table refuses the rows: {str(error).splitlines()[0]}") from None
        db.outage.ends()
        return JsonResponse({"rows": [answer._asdict() for answer in answers]}, status=202)

    @api.get(
        f"/staging/{kind}/{{int:row_id}}",
        operation_id=f"read-{kind}",
        summary="See what became of a row that this client sent",
        tags=[kind.label],
        response={200: schemas.RowState, frozenset({401, 403, 404, 503}): schemas.RefusalBody},
    )
    def read(request: HttpRequest, row_id: int) -> HttpResponse:
        client = _client_for(request, kind)
        sent = Receipt.objects.filter(client=client, kind=kind.name, row_id=row_id).exists()
        if not (sent and (row := kind.rows.filter(pk=row_id).first())):
            raise Refusal(f"This client has sent no row {row_id} of {kind}.", code="not_found")
        entries = errorlog.open_entries(kind).filter(row_id=row_id).order_by("pk") if row.status == "error" else ()
        reasons = [{"code": e.code, "message": e.message} | ({"line": e.line} if e.line else {}) for e in entries]
        state = {"id": row_id, "status": row.status, "errors": reasons}
        if kind.has_results:
            state["result"] = result_of(kind, row_id) if row.status == "processed" else None
        if row.status in PENDING and (holder := holder_of(kind, row.lane_key, row_id)):
            state["waits_for"] = holder
        return JsonResponse(state)


for _kind in kinds.values():
    _add_routes(_kind)


@api.api_operation(["GET", "POST"], "/staging/{path:unknown}", include_in_schema=False)
def _unknown_kind(request: HttpRequest, unknown: str) -> HttpResponse:
    raise Refusal(f"There is nothing at staging/{unknown}. The kinds are: {', '.join(kinds)}.", code="not_found")
