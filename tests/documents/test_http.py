import json

import pytest
from django.core.exceptions import ValidationError

from staging.http import schemas
from staging.kinds import kinds
from staging.testing import post_rows
from tests.builders import command
from tests.webshop import blocks
from tests.webshop.models import Order, StagedOrder, StagedOrderLine

URL = "/api/v1/staging/orders"
ORDER = json.loads(blocks("json")[0])


@pytest.fixture
def shop(client):
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {command('staging_token', 'Shop', '--kinds', 'orders').strip()}"
    client.send = lambda body: client.post(URL, body, content_type="application/json")
    return client


def with_second_line(**changes):
    return ORDER | {"lines": [ORDER["lines"][0], ORDER["lines"][1] | changes]}


def test_the_manuals_order_goes_from_nested_json_to_its_number(shop, worker):
    [row] = shop.send(blocks("json")[0]).json()["rows"]
    assert shop.get(f"{URL}/{row['id']}").json()["result"] is None
    worker.drain()
    expected = (
        blocks("json")[1].replace('"id": 1', f'"id": {row["id"]}').replace("SO-1", f"SO-{Order.objects.get().pk}")
    )
    assert shop.get(f"{URL}/{row['id']}").json() == json.loads(expected)


def test_a_repeat_is_replayed_and_other_lines_under_its_key_are_a_conflict(shop):
    rows = shop.send([ORDER, with_second_line(amount=5.5)]).json()["rows"]
    assert ([row["replayed"] for row in rows], StagedOrderLine.objects.count()) == ([False, True], 2)
    assert shop.send(with_second_line(quantity=3)).status_code == 409
    assert shop.send(ORDER | {"lines": ORDER["lines"][::-1]}).status_code == 409


@pytest.mark.parametrize(
    ("changes", "code"), [({"item": "GLUE"}, "ITEM_NOT_FOUND"), ({"quantity": -1}, "INVALID_VALUE")]
)
def test_a_reason_names_its_line(shop, changes, code):
    [row] = shop.send(with_second_line(**changes)).json()["rows"]
    post_rows("orders")
    [reason] = shop.get(f"{URL}/{row['id']}").json()["errors"]
    assert (reason["code"], reason["line"], Order.objects.count()) == (code, 2, 0)


@pytest.mark.parametrize(
    ("body", "line", "field"),
    [
        (with_second_line(quantity="two"), 2, "quantity"),
        (with_second_line(colour="red"), 2, "colour"),
        (ORDER | {"currency": "JPY"}, 2, "amount"),
        (ORDER | {"lines": []}, None, "lines"),
        (ORDER | {"lines": [7]}, 1, "lines"),
    ],
)
def test_a_refusal_names_its_line_and_stores_nothing(shop, body, line, field):
    answer = shop.send([ORDER | {"idempotency_key": "other"}, body])
    [fault] = answer.json()["errors"]
    assert (answer.status_code, fault["row"], fault.get("line"), fault["field"]) == (422, 1, line, field)
    assert not StagedOrder.objects.exists()


def test_the_limit_counts_the_lines_of_all_documents(shop):
    large = ORDER | {"idempotency_key": None, "lines": ORDER["lines"] * 250}
    assert [shop.send(body).status_code for body in ([large, large, ORDER], [large, large])] == [413, 202]


def test_openapi_describes_the_lines(shop):
    body = shop.get("/api/v1/openapi.json").json()["paths"][URL]["post"]["requestBody"]
    one = body["content"]["application/json"]["schema"]["anyOf"][0]
    assert one["properties"]["lines"]["items"]["required"] == ["item", "quantity", "amount"]
    assert "$ref" not in json.dumps(body)


def test_a_flood_of_unknown_fields_is_refused_before_each_becomes_an_error():
    with pytest.raises(ValidationError, match="2,000 fields"):
        schemas.parse(kinds["journals"], None, json.dumps({"lines": [dict.fromkeys(range(2000))]}).encode())
