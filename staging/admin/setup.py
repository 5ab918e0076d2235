"""Clients, profiles and subscriptions."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from batchjobs.kit.admin import BaseAdmin, ModelForm
from batchjobs.kit.html import badge, time_column
from batchjobs.kit.text import counted
from staging.admin.access import kinds_for
from staging.kinds import kinds
from staging.models import Client, Subscription


class ClientForm(ModelForm):
    kinds = forms.MultipleChoiceField(
        choices=lambda: [(name, name) for name in kinds], widget=forms.CheckboxSelectMultiple
    )


class ClientAdmin(BaseAdmin):
    form = ClientForm
    fields = ["name", "kinds", "revoked"]
    list_display = ["name", "state", "may_send", time_column("created_at", "created")]
    search_fields = ["name"]
    actions = ["revoke", "renew"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # its rows name it

    @admin.display(description="status")
    def state(self, client: Client) -> str:
        return badge("canceled", "Revoked") if client.revoked else badge("alive", "Active")

    def may_send(self, client: Client) -> str:
        return ", ".join(client.kinds)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.token = obj.new_token()
        obj.save(update_fields=form.changed_data if change else None)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        return self._show_tokens(request, [(obj, obj.token)])

    @admin.action(description="Revoke", permissions=["change"])
    def revoke(self, request: HttpRequest, clients: QuerySet[Client]) -> None:
        for client in clients:
            self.log_change(request, client, "Revoked.")
        messages.success(request, f"Revoked {counted(clients.update(revoked=True), 'client')}.")

    @admin.action(description="Replace the token", permissions=["change"])
    def renew(self, request: HttpRequest, clients: QuerySet[Client]) -> HttpResponse:
        tokens = [(client, client.new_token()) for client in clients]
        for client, _ in tokens:
            client.revoked = False
            client.save(update_fields=["token_hash", "revoked"])
            self.log_change(request, client, "Replaced the token.")
        return self._show_tokens(request, tokens)

    def _show_tokens(self, request: HttpRequest, tokens: list[tuple[Client, str]]) -> HttpResponse:
        """On a page of its own: a message would carry the token through a cookie."""
        return self.page(request, "staging/tokens.html", "New token", tokens=tokens)


class ProfileAdmin(BaseAdmin):
    list_display = ["name", "kind"]
    fields = ["name", "kind", "settings"]
    readonly_fields = ["name", "kind", "settings"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # they are saved from an upload's preview

    def settings(self, profile: Any) -> str:
        return "; ".join(f"{name}: {value}" for name, value in profile.options.items() if value)


class SubscriptionAdmin(BaseAdmin):
    """Each user's own."""

    list_display = ["kind", "popup", "email"]
    fields = ["kind", "popup", "email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Subscription]:
        return super().get_queryset(request).filter(user=request.user)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        taken = set(self.get_queryset(request).exclude(pk=obj and obj.pk).values_list("kind", flat=True))
        choices = [(kind.name, kind.label) for kind in kinds_for(request, "view") if kind.name not in taken]
        if "kind" in form.base_fields:
            form.base_fields["kind"] = forms.ChoiceField(
                choices=choices, help_text="You get one alert for each burst of new errors."
            )
        return form

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.user = request.user
        obj.save()
