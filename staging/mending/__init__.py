"""What people do with rows that failed. Selections stay in the database, however large they are."""

from staging.mending.changes import apply_approved, change, correct
from staging.mending.moves import discard, repost, restore

__all__ = ["apply_approved", "change", "correct", "discard", "repost", "restore"]
