"""A row is in Error only for something in that row."""

import pytest

from batchjobs.kit.actors import PROGRAM
from batchjobs.testing import run_job
from staging.kinds import kinds
from staging.models import ErrorEntry
from staging.posting.start import start_posting
from tests.builders import codes, job_of, staged
from tests.faults.models import StagedScript, StagedSignal
from tests.gates import outcomes


@pytest.mark.parametrize("steps", ["raise 53100", "raise 53200", "raise 25006", "reject 53100", "reject 58030"])
def test_a_database_that_cannot_write_fails_the_task_and_gives_the_rows_back(db, steps):
    staged(StagedScript(steps=""), StagedScript(steps=steps))
    run = run_job(start_posting(kinds["scripts"], threads=1, by=PROGRAM))
    assert (run.status, StagedScript.objects.latest("pk").status) == ("error", "to_be_processed")
    assert not ErrorEntry.objects.exists()


def test_a_row_that_alone_passes_a_limit_of_the_database_is_in_error(db):
    rows = staged(StagedScript(steps=""), StagedScript(steps="raise 53400"))
    assert run_job(start_posting(kinds["scripts"], threads=1, by=PROGRAM)).status == "ended"
    assert [codes(row) for row in rows] == [[], ["UNEXPECTED_ERROR"]]


def test_an_arrival_that_waits_for_another_database_keeps_no_job_waiting(worker):
    [row], job = staged(StagedSignal(steps="elsewhere")), job_of("shop.noop")
    worker.step()
    assert (outcomes(job), codes(row)) == (["ended"], [])
