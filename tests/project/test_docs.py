import doctest
import re

import pytest

from batchjobs.models import Calendar
from tests.processes import ROOT

DOCS = ROOT / "docs"


@pytest.mark.django_db
def test_the_batch_api_examples_run():
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "batch-api.md").read_text(), re.S)
    namespace = {"__name__": "manual"}
    for block in blocks:
        exec(block, namespace)
    assert namespace["job"].runs.get().tasks.first().params == {"warehouse": "W2"}


@pytest.mark.django_db
def test_the_recurrence_examples_print_what_the_page_shows():
    Calendar.objects.create(name="Bavaria", country="DE", subdivision="BY")
    failed, tried = doctest.testfile(str(DOCS / "recurrence.md"), module_relative=False)
    assert (failed, tried > 5) == (0, True)


def test_every_link_leads_to_a_file():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
