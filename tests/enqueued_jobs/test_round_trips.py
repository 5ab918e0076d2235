"""Round trips, counted in libpq's own trace of what is sent and received."""

import re

import pytest
from django.db import connection

from batchjobs.engine.attempts import quick
from batchjobs.server import worker as worker_module
from tests.builders import job_of, marks
from tests.faults.batch_tasks import brief
from tests.shop.batch_tasks import noop


@pytest.fixture
def trips(worker, tmp_path, monkeypatch):
    """Returns the round trips that it takes to work off the jobs that the function makes."""
    monkeypatch.setattr(connection.connection, "prepare_threshold", 5)
    monkeypatch.setattr(worker_module, "_DUE_CHECK_SECONDS", 60)
    monkeypatch.setattr(quick, "LONGEST_SECONDS", 60)

    def count(make):
        make()
        with (tmp_path / "trace").open("w") as trace:
            connection.connection.pgconn.trace(trace.fileno())
            worker.step()
            connection.connection.pgconn.untrace()
        return len(re.findall(r"\tReadyForQuery", (tmp_path / "trace").read_text()))

    count(lambda: noop.enqueue_many([{}] * 2))
    return count


@pytest.mark.parametrize("make", [noop.enqueue, lambda: job_of(noop)], ids=["enqueued", "saved"])
def test_an_ordinary_job_takes_two(trips, make):
    few, many = (trips(lambda number=number: [make() for _ in range(number)]) for number in (5, 25))
    assert many - few == pytest.approx(2 * 20, abs=3)


@pytest.mark.parametrize(("params", "each"), [({"how": "nothing"}, 0), ({}, 1)])
def test_a_quick_task_takes_only_those_of_its_own_statements(trips, worker, monkeypatch, params, each):
    monkeypatch.setattr(worker.sizes, "as_json", lambda: '{"faults.brief": 50}')
    few, many = (trips(lambda n=n: brief.enqueue_many([{"text": "a", **params}] * n)) for n in (5, 25))
    assert many - few == pytest.approx(each * 20, abs=3)


def test_statements_are_prepared_again_after_psycopg_has_dropped_them(trips):
    trips(lambda: [job_of("shop.mark", {"text": text, "fail": text == "b"}) for text in "abc"])
    trips(lambda: job_of("shop.mark", {"text": "d"}))
    assert marks() == ["a", "c", "d"]
