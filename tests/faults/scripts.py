"""Rows of the kind `scripts`, whose steps say what posting them does."""

from collections import Counter

from batchjobs.kit.actors import PROGRAM
from batchjobs.monitoring.verify import broken_guarantees
from staging.kinds import kinds
from staging.posting.start import start_posting
from tests.builders import marks, staged
from tests.faults.models import StagedScript


def scripts(*steps):
    return staged(*(StagedScript(steps=text) for text in steps))


def post(kind="scripts", **params):
    return start_posting(kinds[kind], **params, by=PROGRAM)


def assert_posted_once(rows):
    assert Counter(marks()) == Counter(str(row.pk) for row in rows)
    assert broken_guarantees() == []
