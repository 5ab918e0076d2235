"""Registers staging's tasks."""

from staging.operations.imports import read_upload
from staging.posting.tasks import coordinate, post_rows

__all__ = ["coordinate", "post_rows", "read_upload"]
