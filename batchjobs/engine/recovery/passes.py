"""One item's failure must not stop the rest of a pass, or it would be met first again in every later pass."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from batchjobs.kit import db

logger = logging.getLogger("batchjobs")


@contextmanager
def left_for_next_pass_if_it_fails(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if db.is_outage(error):
            raise
        if not db.is_lock_trouble(error):
            logger.exception("Could not %s, and will try again", what)
