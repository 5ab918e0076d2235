import json
from decimal import Decimal

import pytest
from django.core.management import CommandError

from batchjobs.models import Client
from staging.ledger.models import StagedInvoice, StagedOutput
from staging.models import Receipt
from staging.testing import post_rows
from tests.builders import command

pytestmark = pytest.mark.django_db
OUTPUT, INVOICES = "/api/v1/staging/production-output", "/api/v1/staging/vendor-invoices"
REPORT = {"order": "P1", "quantity": 5, "idempotency_key": "k1"}


@pytest.fixture
def token():
    return command("staging_token", "Line 1", "--kinds", "production-output,vendor-invoices,payments").strip()


@pytest.fixture
def send(client, token):
    def post(body, url=OUTPUT, token=token):
        data = body if isinstance(body, str | bytes) else json.dumps(body)
        return client.post(url, data, "application/json", headers={"Authorization": f"Bearer {token}"})

    return post


def test_a_row_is_answered_for_once_stored_and_only_its_sender_can_ask_after_it(client, send, token):
    answer = send([REPORT, REPORT | {"idempotency_key": "k2"}])
    first, second = answer.json()["rows"]
    assert (answer.status_code, first["status"], first["replayed"]) == (202, "to_be_processed", False)
    post_rows("production-output")

    def ask(row, token):
        return client.get(f"{OUTPUT}/{row['id']}", headers={"Authorization": f"Bearer {token}"})

    reason = {"code": "ORDER_NOT_FOUND", "message": "Production order P1 not found"}
    assert ask(first, token).json() == {"id": first["id"], "status": "error", "errors": [reason]}
    assert ask(second, token).json()["waits_for"] == first["id"]
    assert ask(first, command("staging_token", "Other", "--kinds", "production-output").strip()).status_code == 404
    assert ask({"id": 10**30}, token).status_code == 404


def test_a_repeated_key_is_replayed_and_with_other_content_stores_nothing(send):
    first = send(REPORT).json()["rows"][0]
    again = send([REPORT | {"quantity": "5.0", "location": None}, *[REPORT | {"idempotency_key": "k2"}] * 2]).json()[
        "rows"
    ]
    assert again[0] == first | {"replayed": True}
    assert again[2] == again[1] | {"replayed": True}
    assert send([REPORT | {"idempotency_key": "k3"}, REPORT | {"quantity": 6}]).status_code == 409
    assert (StagedOutput.objects.count(), Receipt.objects.count()) == (2, 2)
    other = command("staging_token", "Other", "--kinds", "production-output").strip()
    assert not send(REPORT, token=other).json()["rows"][0]["replayed"]


def test_tokens_are_hashed_revocable_and_limited_to_their_kinds(client, send, token):
    assert token not in str(Client.objects.values().get())
    assert client.post(OUTPUT, REPORT, "application/json").status_code == 401
    assert send(REPORT, token="wrong").status_code == 401
    assert send({"description": "Axle"}, "/api/v1/staging/items").status_code == 403
    assert send({}, "/api/v1/staging/parrots").status_code == 404
    with pytest.raises(CommandError, match="exists"):
        command("staging_token", "Line 1", "--kinds", "items")
    command("staging_token", "Line 1", "--revoke")
    assert send(REPORT).status_code == 401


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("quantity", v)
            for v in (
                "NaN",
                '"NaN"',
                "Infinity",
                "true",
                "1.00001",
                "1e30",
                "1e999999999",
                "1e-999999999",
                "null",
                "[1]",
            )
        ),
        ("quantity", "1.00000000000000000000000000000001"),
        *(("order", v) for v in ('"a\\u0000b"', '"\\ud800"', f'"{"x" * 41}"', '" "', "7")),
        *(("posting_date", v) for v in ('"02/03/2026"', "0", '"2026-02-30"')),
        ("finished", '"yes"'),
        ("idempotency_key", "null"),
        ("colour", '"red"'),
    ],
)
def test_a_wrong_value_is_named_by_row_and_field_and_nothing_is_stored(send, field, value):
    bad = json.dumps(REPORT | {"idempotency_key": "k2", field: "HERE"}).replace('"HERE"', value)
    answer = send(f"[{json.dumps(REPORT)}, {bad}]")
    assert answer.status_code == 422
    assert [(fault["row"], fault["field"]) for fault in answer.json()["errors"]] == [(1, field)]
    assert not StagedOutput.objects.exists()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        *((body, 400) for body in ("{", "", b"\xff\xfe{", "[" * 100_000, '{"order": "a", "order": "b"}', "9" * 5000)),
        *((body, 422) for body in ("[]", "5", "[[]]", "null", '{"\\ud800": 1}')),
        ([REPORT] * 1001, 413),
        (" " * (5 * 2**20 + 1), 413),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_malformed_or_oversized_request_is_refused(send, body, status):
    assert send(body).status_code == status
    assert not StagedOutput.objects.exists()


def test_a_thousand_rows_and_numbers_that_no_float_holds_are_stored_exactly(send):
    row = '{"vendor": "V1", "invoice_number": "1", "invoice_date": "2026-03-02", '
    row += '"amount": 900719925474099.01, "currency": "eur", "description": "%s"}'
    assert send(f"[{','.join([row % ('x' * 3000)] * 1000)}]", INVOICES).status_code == 202
    assert list(StagedInvoice.objects.values_list("amount", "currency").distinct()) == [
        (Decimal("900719925474099.01"), "EUR")
    ]


def test_money_is_judged_by_its_currency_and_a_business_fault_is_not_the_senders(send):
    row = {"vendor": "V1", "invoice_number": "1", "invoice_date": "2026-03-02", "amount": "1.005"}
    assert send(row | {"currency": "EUR"}, INVOICES).status_code == 422
    assert send(row | {"currency": "KWD"}, INVOICES).json()["rows"][0]["status"] == "to_be_processed"
    assert send(row, INVOICES).json()["rows"][0]["status"] == "error"
    assert (
        send({"payee": "Ann", "amount": 1}, "/api/v1/staging/payments").json()["rows"][0]["status"] == "to_be_processed"
    )
    assert send({"payee": "Ann", "amount": "1.5", "currency": "JPY"}, "/api/v1/staging/payments").status_code == 422


def test_the_openapi_pages_work_offline_and_describe_every_kind(client):
    assert "https://" not in client.get("/api/v1/docs").text
    body = client.get("/api/v1/openapi.json").json()["paths"]["/api/v1/staging/readings"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"]["anyOf"][0]["required"] == ["meter", "value"]


def test_metrics_need_their_token_and_health_does_not(client, send):
    send(REPORT)
    assert (client.get("/healthz").status_code, client.get("/metrics").status_code) == (200, 401)
    text = client.get("/metrics", headers={"Authorization": "Bearer for-the-tests"}).text
    assert 'staging_rows{kind="production-output",status="to_be_processed"} 1.0' in text
    assert "batchjobs_servers_alive 0.0" in text
