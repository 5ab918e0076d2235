"""Clients, profiles and subscriptions."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from batchjobs.kit.admin import GET, BaseAdmin, ModelForm, Question, report
from batchjobs.kit.effects import Effect
from batchjobs.kit.html import badge, time_column
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import first_of
from staging.admin.access import kinds_for
from staging.kinds import kinds
from staging.models import Client, Subscription

_NEW_TOKENS = "staging_new_tokens"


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

    def get_urls(self) -> list[URLPattern]:
        return [self.route("tokens/", self.tokens_view, "tokens", "view_client", GET), *super().get_urls()]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.token = obj.new_token()
        super().save_model(request, obj, form, change)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        return _to_tokens(request, [(obj.name, obj.token)])

    @admin.action(description="Revoke", permissions=["change"])
    def revoke(self, request: HttpRequest, clients: QuerySet[Client]) -> None:
        active = list(clients.filter(revoked=False))
        for client in active:
            self.log_change(request, client, "Revoked.")
        clients.update(revoked=True)
        report(request, "Revoked", Effect("client", len(active), {"revoked already": clients.count() - len(active)}))

    @admin.action(description="Replace the token", permissions=["change"])
    def renew(self, request: HttpRequest, clients: QuerySet[Client]) -> HttpResponse | None:
        active = clients.filter(revoked=False)
        if revoked := first_of(clients.filter(revoked=True), 20):
            messages.warning(request, f"Left alone, and still revoked: {revoked}.")
        if not active:
            return None
        intro = f"The present token stops working at once, for: {', '.join(map(str, active))}."
        if not (question := Question(request, "Replace the token", intro, about=active)).is_confirmed:
            return self.ask(request, question)
        tokens = [(client.name, client.new_token()) for client in active]
        for client in active:
            client.save(update_fields=["token_hash"])
            self.log_change(request, client, "Replaced the token.")
        return _to_tokens(request, tokens)

    def tokens_view(self, request: HttpRequest) -> HttpResponse:
        return self.page(request, "staging/tokens.html", "New token", tokens=request.session.pop(_NEW_TOKENS, []))


def _to_tokens(request: HttpRequest, tokens: list[tuple[str, str]]) -> HttpResponse:
    """They wait in the session for a page of their own, which a reload cannot make replace them again."""
    request.session[_NEW_TOKENS] = tokens
    request.session.save()  # now, since the second request of a double click may come for them first

    return redirect(admin_url("staging_client_tokens"))


class ProfileAdmin(BaseAdmin):
    list_display = ["name", "kind"]
    fields = ["name", "kind", "settings"]
    readonly_fields = ["name", "kind", "settings"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # they are saved from an upload's preview

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # and replaced there

    def settings(self, profile: Any) -> str:
        return "; ".join(f"{name}: {value}" for name, value in profile.options.items() if value)


class SubscriptionAdmin(BaseAdmin):
    """Each user's own. Someone who may only look, as an auditor may, sees everyone's."""

    list_display = ["kind", "user", "popup", "email"]
    list_select_related = ["user"]
    fields = ["kind", "popup", "email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Subscription]:
        only_looks = not (self.has_change_permission(request) or self.has_delete_permission(request))
        return super().get_queryset(request).filter(**{} if only_looks else {"user": request.user})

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
