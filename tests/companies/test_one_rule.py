"""Whoever has had a hand in a run may approve neither its sign-off nor its file."""

import pytest
from django.contrib.auth.models import Group
from django.core import mail
from django.core.exceptions import ValidationError

from batchjobs.alerts import outbox
from batchjobs.api import After, BatchHeader, OnEvent, control_job, run_job_now
from batchjobs.jobs import sign_offs
from batchjobs.models import Alert, BatchJob
from batchjobs.testing import run_job, sign_off
from staging import approvals
from staging.models import Approval
from tests.builders import job_of

pytestmark = pytest.mark.usefixtures("four_eyes", "vendor")
LINE = "V1,1,2026-03-02,10.00,EUR"


@pytest.fixture
def ann(person):
    return person("ann", "Superuser")


@pytest.fixture
def ben(person):
    return person("ben", "Superuser")


@pytest.fixture
def pay(ann, ben, file):
    """The header of a job that imports a file, and has a sign-off by ann or ben."""
    header = BatchHeader("Pay", name="pay")
    header.add_task("companies.fetch", params={"kind": "vendor-invoices", "path": str(file(LINE))})
    header.add_approval("Sign", group="Head office")
    return header


def may_approve(user):
    """Whether the user may approve the sign-off, and the file."""
    return not sign_offs.why_not(user, sign_offs.waiting().get()), not approvals.why_not(user, Approval.objects.get())


def requests_it(header, user):
    header.save(), run_job_now("pay", by=user)


def requests_the_job_before(header, user):
    job_of("shop.noop", name="prepare")
    between = BatchHeader("Check", name="check")
    between.add_task("shop.noop")
    between.triggers = [After("prepare")]
    between.save()
    header.triggers = [After("check")]
    header.save(), run_job_now("prepare", by=user), run_job("prepare"), run_job("check")


def requests_one_of_two_before(header, user):
    job_of("shop.noop", name="first"), job_of("shop.noop", name="last")
    header.triggers = [After("first", "last")]
    header.save(), run_job_now("first", by=user), run_job("first"), run_job("last")


def requests_the_job_that_raises_its_event(header, user):
    header.triggers = [OnEvent("ready")]
    header.save(), job_of("companies.pass_on", {"text": "x", "how": "event"}, name="prepare")
    run_job_now("prepare", by=user), run_job("prepare")


def runs_it(header, user):
    header.run_by = user
    header.save()


def makes_it(header, user):
    header.save(by=user)


def changes_it(header, user):
    header.save()
    header.caption = "Pay all"
    header.save(by=user)


def releases_it(header, user):
    header.save(), control_job("withhold", "pay"), control_job("release", "pay", by=user)


@pytest.mark.parametrize(
    "has_a_hand",
    [
        requests_it,
        requests_the_job_before,
        requests_one_of_two_before,
        requests_the_job_that_raises_its_event,
        runs_it,
        makes_it,
        changes_it,
        releases_it,
    ],
)
def test_one_rule_holds_for_sign_offs_and_files(pay, ann, ben, has_a_hand):
    has_a_hand(pay, ann)
    run_job("pay")
    assert (may_approve(ann), may_approve(ben)) == ((False, False), (True, True))
    assert [alert.user for alert in Alert.objects.filter(kind="sign_off")] == [ben]
    with pytest.raises(ValidationError, match="another member must approve"):
        sign_off("pay", ann)


def test_withholding_a_job_or_setting_ones_alerts_is_no_hand_in_it(pay, ann):
    pay.save(), control_job("withhold", "pay", by=ann), run_job("pay", params={})
    assert may_approve(ann) == (True, True)


def test_the_requester_is_carried_to_a_job_that_is_enqueued_for_later(ann, file):
    job_of("companies.fetch_later", {"kind": "vendor-invoices", "path": str(file(LINE))}, name="prepare")
    run_job_now("prepare", by=ann), run_job("prepare"), run_job(BatchJob.objects.get(is_enqueued=True))
    assert Approval.objects.get().asked_by == "ann"
    assert approvals.why_not(ann, Approval.objects.get())


def test_a_group_may_be_renamed_while_its_sign_off_waits(pay, ben, person):
    pay.save(), run_job("pay")
    Group.objects.filter(name="Head office").update(name="Controllers")
    newcomer = person("cy", "Finance")
    assert (len(sign_offs.offered_to(ben)), sign_offs.offered_to(newcomer)) == (1, [])
    assert sign_off("pay", ben).status == "ended"


def test_the_home_page_shows_a_sign_off_that_nobody_can_give(pay, ann, browser):
    pay.save(), run_job("pay")
    assert "Nobody can sign off" not in browser(ann)("/admin/").text
    Group.objects.filter(name="Head office").delete()
    assert "Nobody can sign off “Sign”" in browser(ann)("/admin/").text


def test_a_canceled_sign_off_calls_nobody(pay, ann):
    pay.save(), run_job("pay"), control_job("cancel", "pay")
    assert not Alert.objects.filter(kind="sign_off", read_at=None).exists()
    assert not Alert.objects.filter(kind="sign_off", popup_due=True).exists()


def test_a_rejection_needs_a_comment_which_the_requester_hears(pay, ann, ben):
    requests_it(pay, ann), run_job("pay")
    with pytest.raises(ValidationError, match="why you reject"):
        control_job("reject", "pay", by=ben, comment=" ")
    control_job("reject", "pay", by=ben, comment="Too much"), outbox.send_due(["mail"])
    assert (mail.outbox[-1].to, "Too much" in mail.outbox[-1].body) == (["ann@example.com"], True)
