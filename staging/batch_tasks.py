"""Registers staging's tasks."""

from staging.erasing.retention import retention
from staging.imports.lifecycle import read_upload
from staging.inboxes.filing import file_away
from staging.inboxes.tasks import pass_over
from staging.posting.coordinator import coordinate
from staging.posting.worker import post_rows

__all__ = ["coordinate", "file_away", "pass_over", "post_rows", "read_upload", "retention"]
