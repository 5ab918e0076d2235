"""What import-linter cannot see."""

import re

from batchjobs.engine import hooks
from staging.reports import metrics
from tests.processes import ROOT


def test_the_framework_holds_no_word_of_staging():
    words = re.compile(r"staging|staged|posting|posted|finance|(?<!\.)vendor|invoice|ledger|lane\b", re.IGNORECASE)
    files = [path for folder in ("batchjobs", "templates/batchjobs") for path in (ROOT / folder).rglob("*.*")]
    sources = [path for path in files if path.suffix not in (".pyc", ".po", ".mo") and path.name != "0001_initial.py"]
    assert len(sources) > 100
    assert [(path.name, found[0]) for path in sources if (found := words.search(path.read_text()))] == []


def test_staging_adds_to_the_hooks_of_other_apps():
    """tests.shop joins the engine before staging does."""
    assert [name for name, *_ in hooks.measures[0]()] == ["shop_marks"]
    assert metrics.measures in hooks.measures


def test_every_planner_trick_is_marked_with_its_name():
    unmarked = re.compile(r"(\|\| ''|\w \+ 0)(?![.\d']| /\* hide from index)|OFFSET 0(?! /\* do not flatten)")
    sources = (path for package in ("batchjobs", "staging") for path in (ROOT / package).rglob("*.py"))
    own = (path for path in sources if path.name != "planner.py" and "migrations" not in path.parts)
    assert [str(path.relative_to(ROOT)) for path in own if unmarked.search(path.read_text())] == []
