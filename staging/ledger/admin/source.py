from typing import Any

from batchjobs.kit.admin import BaseAdmin
from batchjobs.kit.html import link


class PostingAdmin(BaseAdmin):
    """For a model with a `source`, the staged row that posted it."""

    def staged_row(self, posting: Any) -> str:
        if posting.source_id is None:
            return ""
        staged = posting._meta.get_field("source").related_model._meta
        return link(f"Row {posting.source_id}", f"{staged.app_label}_{staged.model_name}_change", posting.source_id)
