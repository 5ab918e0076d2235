"""The routes for each kind: one to send rows, and one to ask what became of a row."""

from django.db import DataError, IntegrityError
from django.http import HttpRequest, HttpResponse, JsonResponse

from batchjobs.extension.http import RefusalBody, api, body_of, client_for
from batchjobs.kit import db
from batchjobs.kit.language import project_language, untranslated
from batchjobs.kit.refusals import Refusal
from batchjobs.kit.scopes import within_reach
from staging.errors import errorlog
from staging.http import schemas
from staging.http.receiving import receive
from staging.kinds import RegisteredKind, kinds
from staging.models import PENDING, Receipt
from staging.posting.lanes import holder_of
from staging.posting.results import result_of


def _add_routes(kind: RegisteredKind) -> None:
    schema = schemas.row_schema(kind)
    one = schemas.described(schema)
    body = {"anyOf": [one, {"type": "array", "items": one, "minItems": 1, "maxItems": schemas.MOST_ROWS}]}

    with untranslated():
        tags = [str(kind.label)]

    @api.post(
        f"/staging/{kind}",
        operation_id=f"send-{kind}",
        summary="Send one row or many, stored all or nothing",
        description="They are posted after the answer. In a refusal, rows count from 0, and a document's lines from 1.",
        tags=tags,
        response={202: schemas.Accepted, frozenset({400, 401, 403, 409, 413, 422, 503}): RefusalBody},
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}},
    )
    def send(request: HttpRequest) -> HttpResponse:
        client = client_for(request, "kinds", kind.name)
        # The API's own refusals are in English, and the errors that it stores are in the project's language.
        with untranslated():
            messages = schemas.parse(kind, schema, body_of(request))
        try:
            with project_language():
                answers = receive(kind, client, messages)
        except (IntegrityError, DataError) as error:
            raise Refusal(f"The staging table refuses the rows: {str(error).splitlines()[0]}") from None
        db.outage.ends()
        return JsonResponse({"rows": [answer._asdict() for answer in answers]}, status=202)

    @api.get(
        f"/staging/{kind}/{{int:row_id}}",
        operation_id=f"read-{kind}",
        summary="See what became of a row that this client sent",
        tags=tags,
        response={200: schemas.RowState, frozenset({401, 403, 404, 503}): RefusalBody},
    )
    def read(request: HttpRequest, row_id: int) -> HttpResponse:
        client = client_for(request, "kinds", kind.name)
        sent = Receipt.objects.filter(client=client, kind=kind.name, row_id=row_id).exists()
        if not (sent and (row := within_reach(kind.rows, client.actor).filter(pk=row_id).first())):
            raise Refusal(f"This client has sent no row {row_id} of {kind}.", code="not_found")
        entries = errorlog.open_entries(kind).filter(row_id=row_id).order_by("pk") if row.status == "error" else ()
        reasons = list(map(errorlog.for_sender, entries))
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
