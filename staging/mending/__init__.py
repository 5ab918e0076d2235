"""Correcting, re-posting, discarding, restoring and exporting rows.

The chosen rows are passed as querysets, so that even a very large selection can stay in the database.
"""

from staging.mending.changes import apply_approved, change, correct
from staging.mending.moves import discard, repost, restore

__all__ = ["apply_approved", "change", "correct", "discard", "repost", "restore"]
