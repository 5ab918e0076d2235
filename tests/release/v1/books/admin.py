from django.contrib import admin

from books.models import StagedAccount
from staging.admin import StagedRowAdmin

admin.site.unregister(StagedAccount)


@admin.register(StagedAccount)
class AccountAdmin(StagedRowAdmin):
    list_display = ["id", "number", "status"]
    actions = ["count"]

    @admin.action(description="Count them")
    def count(self, request, rows):
        self.message_user(request, f"Counted {rows.count()}.")
