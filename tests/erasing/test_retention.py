"""Erasing by age."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from batchjobs.api import BatchHeader, control_job
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.monitoring.verify import broken_guarantees
from batchjobs.testing import run_job, run_task
from staging import decisions, mending
from staging.api import ERASED
from staging.erasing import retention
from staging.kinds import kinds
from staging.models import Import
from staging.testing import post_rows
from tests.builders import job_of, run_waiting_jobs
from tests.erasing.models import StagedDebit
from tests.erasing.payer import IBAN, NAME, OLD_NAME, places_with_a_marker

pytestmark = pytest.mark.django_db


def age(days):
    moment = timezone.now() - timedelta(days=days)
    (
        StagedDebit.objects.update(received_at=moment),
        StagedDebit.objects.exclude(processed_at=None).update(processed_at=moment),
    )
    Import.objects.update(created_at=moment)


def test_retention_erases_finished_rows_by_age_in_steps(debits, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_IN_A_STEP", 2)
    debits(*(f"{number},{NAME} {number},{IBAN},,1.00" for number in range(5)))
    debits("refused,In Error,,,1.00")
    post_rows("debits"), age(40), debits("new,Recent,,,1.00"), post_rows("debits")
    for erased in ({"rows erased": 5, "originals dropped": 1}, {}):
        run = run_task(
            "staging.retention", params={"kind": "debits", "erase_after_days": 30, "originals_after_days": 30}
        )
        assert (run.counts, places_with_a_marker(), broken_guarantees()) == (erased, set(), [])
    assert set(StagedDebit.objects.values_list("payer", flat=True)) == {ERASED, "In Error", "Recent"}
    assert Import.objects.exclude(parts=None).count() == 2


def test_retention_can_drop_originals_alone_and_be_canceled(debits, monkeypatch):
    debits(f"a,{NAME},,,1.00"), debits("b,Other,,,1.00")
    post_rows("debits"), age(40)
    job = job_of("staging.retention", {"kind": "debits", "originals_after_days": 30})
    monkeypatch.setattr("batchjobs.engine.attempts.running._CANCEL_CHECK_SECONDS", 0)
    monkeypatch.setattr(retention.files, "delete_from_inboxes", lambda *_: control_job("cancel", job) and [])
    run_waiting_jobs()
    assert (job.runs.get().status, Import.objects.exclude(parts=None).count()) == ("canceled", 1)
    assert StagedDebit.objects.get(reference="a").payer == NAME


def test_retention_reaches_the_files_of_the_rows_runs_and_approvals_of_several_steps(
    debits, settings, admin_user, monkeypatch
):
    monkeypatch.setattr(retention, "ROWS_IN_A_STEP", 1)
    debits(f"refused-1,{NAME},,,1.00", f"refused-2,{NAME},,,1.00")
    (header := BatchHeader("Collect")).add_task("staging.post", params={"kind": "debits"})
    header.add_task("shop.give", params={"value": NAME, "file": "pay.xml"})
    run_job(job := header.save()), job.tasks.update(params={})
    settings.STAGING, kind = settings.STAGING | {"APPROVAL": ["debits"]}, kinds["debits"]
    asked = mending.change(kind, kind.rows, "payer", OLD_NAME, by=Actor.of(admin_user), reason=f"It is {OLD_NAME}")
    decisions.approve(asked.started.pk, User.objects.create_superuser("second"))
    mending.discard(kind, kind.rows, "Closed.", by=PROGRAM)
    run_task("staging.retention", params={"kind": "debits", "erase_after_days": 0})
    assert places_with_a_marker() == set()
