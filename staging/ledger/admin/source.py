from typing import Any

from django.contrib import admin
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.admin import BaseAdmin
from batchjobs.kit.html import link


class PostingAdmin(BaseAdmin):
    """For a model with a `source`, the staged row that posted it."""

    @admin.display(description=_("staged row"))
    def staged_row(self, posting: Any) -> str:
        if posting.source_id is None:
            return ""
        staged = posting._meta.get_field("source").related_model._meta
        words = gettext("Row {id}").format(id=posting.source_id)
        return link(words, f"{staged.app_label}_{staged.model_name}_change", posting.source_id)
