"""What import-linter cannot see."""

import re

from batchjobs.engine import hooks
from staging.reports import metrics
from tests.processes import ROOT


def test_the_framework_holds_no_word_of_staging():
    words = re.compile(r"staging|staged|posting|posted|finance|(?<!\.)vendor|invoice|ledger|lane\b", re.IGNORECASE)
    files = [path for folder in ("batchjobs", "templates/batchjobs") for path in (ROOT / folder).rglob("*.*")]
    sources = [path for path in files if path.suffix != ".pyc" and path.name != "0001_initial.py"]
    assert len(sources) > 100
    assert [(path.name, found[0]) for path in sources if (found := words.search(path.read_text()))] == []


def test_staging_adds_to_the_hooks_of_other_apps():
    """tests.shop joins the engine before staging does."""
    assert [name for name, *_ in hooks.measures[0]()] == ["shop_marks"]
    assert metrics.measures in hooks.measures
