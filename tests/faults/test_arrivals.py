"""Posting on arrival has no task, but it has a timeout and an abort."""

import re
from datetime import timedelta

import pytest
from django.db.models import F

from staging.models import ChunkInFlight
from staging.testing import errors_of
from tests.builders import marks, staged
from tests.faults.models import StagedSignal
from tests.faults.scripts import assert_posted_once
from tests.processes import until

pytestmark = pytest.mark.slow
ROWS = "/admin/faults/stagedsignal/"


def signals(*steps):
    return staged(*(StagedSignal(steps=text) for text in steps))


def test_a_row_that_hangs_on_arrival_times_out_and_its_lane_goes_on(servers, gate):
    rows = signals("", gate().steps, "")
    servers.start(STAGING_ARRIVAL_TIMEOUT_SECONDS="0.5")
    until(lambda: len(marks()) == 2)
    assert errors_of(rows.pop(1)) == [("TIMED_OUT", "Posting this row took longer than the timeout of 500 ms.")]
    assert_posted_once(rows)


def test_a_row_that_times_out_waiting_for_a_lock_is_not_blamed(servers, rival):
    rows = signals("lock 5")
    with rival.transaction():
        rival.execute("SELECT pg_advisory_xact_lock(5)")
        servers.start(threads=1, STAGING_ARRIVAL_TIMEOUT_SECONDS="0.5")
        first = until(ChunkInFlight.objects.first)
        until(ChunkInFlight.objects.exclude(worker=first.worker).exists)
    until(marks)
    assert_posted_once(rows)


def test_a_user_can_abort_a_row_that_hangs_on_arrival(servers, gate, admin_client):
    [row] = signals((held := gate()).steps)
    servers.start(threads=1)
    held.wait()
    assert "/abort/" not in admin_client.get(ROWS).text
    ChunkInFlight.objects.update(at=F("at") - timedelta(seconds=10))
    [abort] = re.findall(r'action="(\S+/abort/\S+)"', admin_client.get(ROWS).text)
    assert "is being aborted" in admin_client.post(abort, follow=True).text
    assert until(lambda: errors_of(row)) == [("ABORTED", "Posting this row was aborted by admin.")]
    assert ("has ended" in admin_client.post(abort, follow=True).text, marks()) == (True, [])
