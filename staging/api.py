"""The Kind API. What is named here is public, and stays."""

from batchjobs.site import admin_url
from staging.errors import RowError
from staging.kinds import Kind, register
from staging.models import StagedRow

__all__ = ["Kind", "RowError", "StagedRow", "admin_url", "register"]
