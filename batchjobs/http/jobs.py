"""The routes that start, follow and cancel runs, and raise events."""

from datetime import date
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse
from ninja import Schema
from pydantic import ConfigDict, Field, StrictStr
from pydantic import ValidationError as SchemaError

from batchjobs.extension.http import RefusalBody, api, body_of, client_for, parse_json
from batchjobs.jobs.controlling import client_requests
from batchjobs.jobs.watching.status import job_status
from batchjobs.kit import db
from batchjobs.kit.business_days import checked_date
from batchjobs.kit.downloads import download
from batchjobs.kit.refusals import Refusal, message_of
from batchjobs.kit.scopes import is_within_reach
from batchjobs.kit.text import storable
from batchjobs.models import KEY_LENGTH, Run, RunFile, RunRequest

MOST_ERRORS = 100
_RUN_PATH = "/jobs/{name}/runs/{int:request_id}"
_REFUSALS_OF_NEW_REQUEST = frozenset({400, 401, 403, 404, 409, 413, 422, 503})
_REFUSALS_ABOUT_RUN = frozenset({401, 403, 404, 409, 503})


# This is the body that a client sends to request a run or raise an event.
class Wish(Schema):
    model_config = ConfigDict(extra="forbid")

    params: dict[str, Any] | None = None
    idempotency_key: StrictStr | None = Field(None, max_length=KEY_LENGTH)
    date: StrictStr | None = Field(None, description="The business date, such as 2026-03-14.")


class Requested(Schema):
    id: int
    url: str
    date: str | None


class Raised(Schema):
    requested: int
    runs: list[Requested]


class TaskState(Schema):
    caption: str
    status: str
    attempts: int
    reason: str
    result: Any


class TaskError(Schema):
    task: str
    message: str


class RunState(Schema):
    id: int
    status: str
    date: str | None
    tasks: list[TaskState]
    errors: list[TaskError]
    counts: dict[str, int]
    files: list[str]
    file_urls: list[str]


_BODY_IN_OPENAPI = {"requestBody": {"content": {"application/json": {"schema": Wish.model_json_schema()}}}}


@api.post(
    "/jobs/{name}/runs",
    operation_id="request-run",
    summary="Request a run of a named job",
    tags=["Jobs"],
    response={202: Requested, _REFUSALS_OF_NEW_REQUEST: RefusalBody},
    openapi_extra=_BODY_IN_OPENAPI,
)
def request_run(request: HttpRequest, name: str) -> HttpResponse:
    client = client_for(request, "jobs", name)
    answer = _id_and_url(request, client_requests.request_run(client, name, *_wish_of(request)))
    db.outage.ends()
    return JsonResponse(answer, status=202, headers={"Location": answer["url"]})


@api.post(
    "/events/{name}",
    operation_id="raise-event",
    summary="Raise an event",
    tags=["Jobs"],
    response={202: Raised, _REFUSALS_OF_NEW_REQUEST: RefusalBody},
    openapi_extra=_BODY_IN_OPENAPI,
)
def raise_event(request: HttpRequest, name: str) -> HttpResponse:
    client = client_for(request, "events", name)
    made = client_requests.raise_event(client, name, *_wish_of(request))
    runs = [_id_and_url(request, one) for one in made if one.job.name in client.granted("jobs")]
    return JsonResponse({"requested": len(made), "runs": runs}, status=202)


@api.get(
    _RUN_PATH,
    operation_id="read-run",
    summary="Follow a run that this client requested",
    tags=["Jobs"],
    url_name="run",
    response={200: RunState, _REFUSALS_ABOUT_RUN: RefusalBody},
)
def read_run(request: HttpRequest, name: str, request_id: int) -> HttpResponse:
    run_request = _own_request(request, name, request_id)
    status = job_status(run_request.job, request=run_request.pk)
    run = Run(pk=status["run"]["id"] or 0)
    failures = run.failures().values_list("caption", "reason")[:MOST_ERRORS]
    url, files = _id_and_url(request, run_request)["url"], list(RunFile.current(run.pk))
    return JsonResponse(
        {
            "id": run_request.pk,
            **{key: status[key] for key in ("status", "tasks", "counts")},
            "date": status["run"]["date"],
            "errors": [{"task": caption, "message": reason} for caption, reason in failures],
            "files": [file.name for file in files],
            "file_urls": [f"{url}/files/{quote(file.name, safe='')}?number={file.pk}" for file in files],
        }
    )


@api.get(
    f"{_RUN_PATH}/files/{{path:file_name}}",
    operation_id="fetch-file",
    summary="Fetch a file of that run",
    tags=["Jobs"],
    response={200: bytes, _REFUSALS_ABOUT_RUN: RefusalBody},
)
def fetch_file(request: HttpRequest, name: str, request_id: int, file_name: str) -> Any:
    files = RunFile.current(_own_request(request, name, request_id).run_id or 0).filter(name=storable(file_name))
    found = [file for file in files if request.GET.get("number") in (None, str(file.pk))]
    if not found:
        raise Refusal(f"The run has no file {storable(file_name, 200)}.", code="not_found")
    if len(found) > 1:
        raise Refusal("Several of the run's files have that name. Use one of its file_urls.", code="conflict")
    return download(found[0].name, found[0].data)


@api.post(
    f"{_RUN_PATH}/cancel",
    operation_id="cancel-run",
    summary="Cancel that run, or withdraw it if it has not started",
    tags=["Jobs"],
    response={200: RunState, _REFUSALS_ABOUT_RUN: RefusalBody},
)
def cancel_run(request: HttpRequest, name: str, request_id: int) -> HttpResponse:
    client_requests.cancel(_own_request(request, name, request_id))
    return read_run(request, name, request_id)


def _own_request(request: HttpRequest, name: str, request_id: int) -> RunRequest:
    own = RunRequest.objects.filter(client=(client := client_for(request, "jobs", name)), job__name=name)
    found = own.select_related("job", "client").filter(pk=request_id).first()
    if not (found and is_within_reach(found.job, client.actor)):
        raise Refusal(f"This client has requested no run {request_id} of {name}.", code="not_found")
    return found


def _id_and_url(request: HttpRequest, run_request: RunRequest) -> dict[str, Any]:
    path = reverse(f"{api.urls_namespace}:run", kwargs={"name": run_request.job.name, "request_id": run_request.pk})
    return {
        "id": run_request.pk,
        "url": request.build_absolute_uri(path),
        "date": run_request.date and str(run_request.date),
    }


def _wish_of(request: HttpRequest) -> tuple[dict[str, Any], str, date | None]:
    if not isinstance(sent := parse_json(body_of(request) or b"{}", _exact_float), dict):
        raise Refusal("The body is an object, with “params”, “date” and “idempotency_key”. All are optional.")
    if unknown := sorted(sent.keys() - Wish.model_fields.keys()):
        message = "Unknown key. Parameters go under “params”."
        raise Refusal(f"{unknown[0]}: {message}", faults=[{"field": storable(unknown[0], 100), "message": message}])
    try:
        wish = Wish.model_validate(sent)
    except SchemaError as error:
        faults = [{"field": str(each["loc"][0]), "message": each["msg"]} for each in error.errors()]
        raise Refusal("{field}: {message}".format(**faults[0]), faults=faults) from None
    try:
        return wish.params or {}, wish.idempotency_key or "", checked_date(wish.date)
    except ValidationError as error:
        raise Refusal(f"date: {message_of(error)}", faults=[{"field": "date", "message": message_of(error)}]) from None


def _exact_float(text: str) -> float:
    """Parse a number, and refuse it if a float cannot hold it. Stored parameters give their numbers back as floats."""
    if Decimal(repr(number := float(text))) != Decimal(text):
        raise Refusal(f"The number {storable(text, 40)} would not arrive exactly. Send it as a string.")
    return number
