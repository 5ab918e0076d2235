"""Profiles and subscriptions."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.admin import BaseAdmin
from batchjobs.kit.scopes import strangers_to
from staging.admin.access import kinds_for, of_kind
from staging.imports.options import ImportOptions
from staging.kinds import kinds
from staging.models import Subscription


class ProfileAdmin(BaseAdmin):
    list_display = ["name", of_kind]
    fields = readonly_fields = ("name", "kind_label", "settings")

    def has_add_permission(self, request: HttpRequest) -> bool:
        # A profile is saved from an upload's preview.
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # A profile is replaced from an upload's preview.
        return False

    @admin.display(description=_("kind"))
    def kind_label(self, profile: Any) -> str:
        return of_kind(profile)

    @admin.display(description=_("settings"))
    def settings(self, profile: Any) -> str:
        return "; ".join(ImportOptions.from_json(profile.options).in_words(kinds.get(profile.kind)))


class SubscriptionAdmin(BaseAdmin):
    """Users see their own subscriptions. Someone who may only view them, such as an auditor, sees everyone's."""

    list_display = [of_kind, "user", "popup", "email"]
    list_select_related = ["user"]
    fields = ["kind", "popup", "email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Subscription]:
        only_looks = not (self.has_change_permission(request) or self.has_delete_permission(request))
        return (
            super()
            .get_queryset(request)
            .exclude(user__in=strangers_to(request.user))
            .filter(**{} if only_looks else {"user": request.user})
        )

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        taken = set(self.get_queryset(request).exclude(pk=obj and obj.pk).values_list("kind", flat=True))
        choices = [(kind.name, kind.label) for kind in kinds_for(request, "view") if kind.name not in taken]
        if "kind" in form.base_fields:
            form.base_fields["kind"] = forms.ChoiceField(
                label=_("Kind"), choices=choices, help_text=_("You get one alert for each burst of new errors.")
            )
        return form

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.user = request.user
        obj.save()
