from importlib import import_module
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from batchjobs.admin import arrange_navigation
from batchjobs.kit.actors import Actor

admin.site.site_header = admin.site.site_title = "Batchjobs"
admin.site.index_title = _("Overview")
admin.site.index_template = "batchproject/index.html"
admin.site.site_url = None
arrange_navigation(admin.site)

# Whoever may add a schedule on django-q2's own pages can run any Python function.
import_module("django_q.admin")
admin.site.unregister(
    [model for model in apps.get_app_config("django_q").get_models() if admin.site.is_registered(model)]
)


admin.site.unregister(User)


@admin.register(User)
class ProjectUserAdmin(UserAdmin):  # type: ignore[type-arg]
    def get_queryset(self, request: HttpRequest) -> Any:
        """Someone who is held to companies sees only the users whose companies are all among theirs."""
        users, by = super().get_queryset(request), Actor.of(request.user)
        if by.sees_all:
            return users
        colleagues = [user.pk for user in users if (own := Actor.of(user).companies) and by.may_see(own)]
        return users.filter(pk__in=[request.user.pk, *colleagues])

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        """Django offers Reset password also to those who may only look."""
        fieldsets: Any = super().get_fieldsets(request, obj)
        if obj is None or self.has_change_permission(request, obj):
            return fieldsets
        return [
            (title, part | {"fields": [name for name in part["fields"] if name != "password"]})
            for title, part in fieldsets
        ]
