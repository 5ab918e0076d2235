"""The Kind API. What is named here is public, and stays."""

from batchjobs.kit.site import admin_url
from staging.kinds import Kind, register
from staging.kinds.reasons import RowError
from staging.models import StagedRow

__all__ = ["Kind", "RowError", "StagedRow", "admin_url", "register"]
