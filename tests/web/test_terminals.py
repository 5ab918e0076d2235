"""Terminals over real HTTP, with a real cluster behind them."""

import json
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from django.db import connection

from batchjobs.models import Worker
from staging.ledger.models import Item, ItemLedgerEntry, Location, ProductionOrder, StagedItem, StagedOutput, Stock
from staging.models import ErrorEntry
from tests.builders import command
from tests.processes import until


class Terminal:
    def __init__(self, address, name):
        self.host = address.removeprefix("http://")
        self.token = command("staging_token", name, "--kinds", "production-output,items").strip()

    def send(self, kind, row):
        link = HTTPConnection(self.host, timeout=60)
        link.request("POST", f"/api/v1/staging/{kind}", json.dumps(row), {"Authorization": f"Bearer {self.token}"})
        answer = link.getresponse()
        body = json.loads(answer.read())
        link.close()
        return answer, body

    def stored(self, kind, row):
        answer, body = self.send(kind, row)
        assert answer.status == 202, body
        return body["rows"][0]


@pytest.mark.slow(once=True)
def test_twenty_terminals_with_retries_and_a_killed_worker(servers):
    store = Location.objects.create(code="MAIN")
    items = [Item.objects.create(number=f"X{n}", description="Shared") for n in range(2)]
    for n in range(7):
        ProductionOrder.objects.create(number=f"P{n}", item=items[n % 2], location=store)
    address = servers.serve(threads=3)
    terminals = [Terminal(address, f"T{n}") for n in range(20)]

    def work(index):
        for n in range(100):
            order = f"missing {index}" if n == 50 else f"P{(index + n) % 7}"
            report = {"order": order, "quantity": n + 1, "idempotency_key": f"r{n}"}
            first = terminals[index].stored("production-output", report)
            if n % 20 == 0:
                again = terminals[index].stored("production-output", report)
                assert (again["id"], again["replayed"]) == (first["id"], True)
                terminals[index].stored("items", {"description": f"{index}/{n}"})

    with ThreadPoolExecutor(20) as pool:
        sending = [pool.submit(work, index) for index in range(20)]
        until(lambda: ItemLedgerEntry.objects.count() > 200, seconds=120)
        os.kill(Worker.objects.earliest("pk").pid, signal.SIGKILL)
        for terminal in sending:
            terminal.result()
    until(
        lambda: not any(rows.objects.filter(status="to_be_processed").exists() for rows in (StagedOutput, StagedItem))
    )

    entries = list(ItemLedgerEntry.objects.order_by("pk").values_list("order__number", "source_id"))
    assert len(entries) == len(set(entries)) == 1980
    assert sorted(entries, key=lambda entry: entry[0]) == sorted(entries)
    expected = Counter()
    for index in range(20):
        for n in set(range(100)) - {50}:
            expected[f"X{(index + n) % 7 % 2}"] += n + 1
    assert dict(Stock.objects.values_list("item__number", "quantity")) == expected
    assert [
        int(number) for number in Item.objects.exclude(source=None).order_by("source").values_list("number", flat=True)
    ] == list(range(1, 101))
    assert Counter(ErrorEntry.objects.values_list("code", flat=True)) == {"ORDER_NOT_FOUND": 20}


def test_racing_requests_store_one_row_and_a_dead_database_is_a_503(servers, database):
    terminal = Terminal(servers.serve(threads=1), "T")
    with ThreadPoolExecutor(8) as pool:
        for key in "abcde":
            row = {"description": "Axle", "idempotency_key": key}
            answers = list(pool.map(terminal.stored, ["items"] * 8, [row] * 8))
            assert (len({answer["id"] for answer in answers}), sum(answer["replayed"] for answer in answers)) == (1, 7)
    connection.close()
    database.stop()
    try:
        answer, _ = terminal.send("items", {"description": "Lost?"})
    finally:
        database.start()
    assert (answer.status, answer.getheader("Retry-After")) == (503, "5")
    assert not terminal.stored("items", {"description": "Lost?"})["replayed"]
    assert StagedItem.objects.count() == 6
