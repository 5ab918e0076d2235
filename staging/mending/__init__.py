"""What people do with rows that failed. Selections stay in the database, however large they are."""

from staging.mending.corrections import change, correct
from staging.mending.moves import discard, repost, restore

__all__ = ["change", "correct", "discard", "repost", "restore"]
