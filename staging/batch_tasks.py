"""Registers staging's tasks."""

from staging.imports.lifecycle import read_upload
from staging.posting.coordinator import coordinate
from staging.posting.worker import post_rows

__all__ = ["coordinate", "post_rows", "read_upload"]
