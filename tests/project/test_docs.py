import doctest
import re
from unittest.mock import patch

import pytest

from batchjobs.api import job_status
from batchjobs.models import Calendar
from batchjobs.tasks.named import named_jobs
from batchjobs.testing import run_job
from staging.kinds import record_kinds
from tests.processes import ROOT

DOCS = ROOT / "docs"


def run_examples(page):
    namespace = {"__name__": "manual"}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S):
        exec(block, namespace)
    return namespace


@pytest.mark.django_db
def test_the_batch_api_examples_run():
    assert run_examples("batch-api.md")["job"].runs.get().tasks.first().params == {"warehouse": "W2"}


@pytest.mark.django_db
def test_the_month_end_example_runs():
    with patch.dict(named_jobs, clear=True):
        run_examples("month-end.md")
    assert job_status("month-end")["files"] == ["trial-balance.csv", "report.txt"]


@pytest.mark.django_db
def test_the_examples_of_small_jobs_run():
    assert run_job(run_examples("small-jobs.md")["first"]).tasks.get().log.get().text == "Receipt for order 7"


@pytest.mark.django_db
def test_the_example_of_batch_each_runs():
    try:
        assert run_examples("records.md")["Vendor"].objects.get(blocked=True).name == "Acme"
    finally:
        record_kinds.pop("each:manual.BlockVendors")


@pytest.mark.django_db
def test_the_recurrence_examples_print_what_the_page_shows():
    Calendar.objects.create(name="Bavaria", country="DE", subdivision="BY")
    failed, tried = doctest.testfile(str(DOCS / "recurrence.md"), module_relative=False)
    assert (failed, tried > 5) == (0, True)


def test_every_link_leads_to_a_file():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
