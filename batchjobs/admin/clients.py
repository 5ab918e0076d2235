"""The pages on which clients, their grants and their tokens are managed."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext_lazy, pgettext, pgettext_lazy

from batchjobs.alerts import webhooks
from batchjobs.jobs.access.clients import COMPANIES, beyond_rights, grants
from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import GET, BaseAdmin, ModelForm, Question, report
from batchjobs.kit.commands import names as split_names
from batchjobs.kit.effects import Effect
from batchjobs.kit.html import badge
from batchjobs.kit.language import Words, project_language
from batchjobs.kit.site import admin_url
from batchjobs.kit.text import first_of
from batchjobs.models import Client

_NEW_TOKENS = "batchjobs_new_tokens"


class ClientForm(ModelForm):
    """`get_form` adds a field for each sort of grant."""

    user: Any

    def clean_companies(self) -> list[str]:
        companies = list(map(scopes.checked_name, split_names(self.cleaned_data[COMPANIES])))
        if not Actor.of(self.user).may_see(companies or [scopes.UNKNOWN]):
            raise ValidationError(_("Name one or more of your own companies."))
        return companies

    def clean(self) -> None:
        super().clean()
        chosen = {sort: self.cleaned_data.get(sort, []) for sort in grants}
        if not any(chosen.values()):
            raise ValidationError(_("Tick at least one thing that the token is for."))
        names = {self.instance.name, self.cleaned_data.get("name")} if self.instance.pk else set()
        if len(names) > 1 and any(receiver.client in names for receiver in webhooks.receivers().values()):
            raise ValidationError(_("A receiver of webhooks knows a client by this name. Change the settings first."))
        had = self.instance.grants
        added = {sort: set(names) - set(had.get(sort, ())) for sort, names in chosen.items()}
        if refused := first_of(beyond_rights(Actor.of(self.user), added), 10):
            raise ValidationError(
                _("You cannot give a client what you may not run, or post, by yourself: {names}.").format(names=refused)
            )
        if COMPANIES in self.cleaned_data:
            chosen[COMPANIES] = self.cleaned_data[COMPANIES]
        self.instance.grants = {sort: names for sort, names in (self.instance.grants | chosen).items() if names}


class ClientAdmin(BaseAdmin):
    list_display = ["name", "state", "may_use", "created_at"]
    search_fields = ["name"]
    actions = ["revoke", "renew", "reinstate"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # The records of what a client has sent refer to the client.
        return False

    @admin.display(description=gettext_lazy("status"))
    def state(self, client: Client) -> str:
        if client.revoked:
            return badge("canceled", pgettext("status", "Revoked"))
        return badge("alive", pgettext("status", "Active"))

    # Translators: This heads the list of what a client of the HTTP API may use.
    @admin.display(description=gettext_lazy("its token is for"))
    def may_use(self, client: Client) -> str:
        words = _("{label}: {names}.")
        return " ".join(
            words.format(label=_label_of(sort), names=", ".join(names))
            for sort, names in client.grants.items()
            if names
        )

    def buttons_of(self, client: Client) -> dict[str, str]:
        return (
            {"reinstate": pgettext("button", "Give it a new token")}
            if client.revoked
            else {"renew": pgettext("button", "Replace the token"), "revoke": pgettext("button", "Revoke")}
        )

    def get_urls(self) -> list[URLPattern]:
        return [self.route("tokens/", self.tokens_view, "tokens", "view_client", GET), *super().get_urls()]

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        only_looks = obj and not self.has_change_permission(request, obj)
        return ["name", *(["may_use"] if only_looks else _fields_for(request.user, obj)), *(["state"] if obj else [])]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["may_use", "state"]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = type("ClientForm", (ClientForm,), {"user": request.user, **_fields_for(request.user, obj)})
        return super().get_form(request, obj, change, **kwargs | {"form": form})

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            obj.token = obj.new_token()
        obj.save(update_fields=["name", "grants"] if change else None)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        return self._redirect_to_tokens(request, [(obj.name, obj.token)])

    @admin.action(description=pgettext_lazy("button", "Revoke"), permissions=["change"])
    def revoke(self, request: HttpRequest, clients: QuerySet[Client]) -> HttpResponse | None:
        if active := list(clients.filter(revoked=False)):
            intro = _("The token stops working at once and for good, for: {clients}. What was sent stays.").format(
                clients=first_of(active, 50)
            )
            if not (question := Question(request, pgettext("button", "Revoke"), intro, about=clients)).is_confirmed:
                return self.ask(request, question)
        for client in active:
            client.revoked = True
            client.save(update_fields=["revoked"])
            with project_language():
                self.log_change(request, client, pgettext("deed", "Revoked."))
        said = ngettext_lazy("Revoked {count} client.", "Revoked {count} clients.")
        left = {_("revoked already"): clients.count() - len(active)}
        report(request, said, Effect(ngettext_lazy("{count} client", "{count} clients"), len(active), left))
        return None

    @admin.action(description=pgettext_lazy("button", "Replace the token"), permissions=["change"])
    def renew(self, request: HttpRequest, clients: QuerySet[Client]) -> HttpResponse | None:
        if revoked := first_of(clients.filter(revoked=True), 20):
            messages.warning(request, _("Left alone, and still revoked: {clients}.").format(clients=revoked))
        intro = _("The present token stops working at once, for: {clients}.")
        return self._give_tokens(request, clients.filter(revoked=False), pgettext("button", "Replace the token"), intro)

    @admin.action(description=pgettext_lazy("button", "Give a revoked client a new token"), permissions=["change"])
    def reinstate(self, request: HttpRequest, clients: QuerySet[Client]) -> HttpResponse | None:
        if active := first_of(clients.filter(revoked=False), 20):
            messages.warning(request, _("Left alone, since they are not revoked: {clients}.").format(clients=active))
        intro = _("The old token stays revoked, and a new one works at once, for: {clients}.")
        return self._give_tokens(request, clients.filter(revoked=True), pgettext("button", "Give a new token"), intro)

    def _give_tokens(
        self, request: HttpRequest, clients: QuerySet[Client], title: str, intro: str
    ) -> HttpResponse | None:
        """`intro` has a placeholder for the names of the `clients` that get a token."""
        if stronger := [client for client in clients if beyond_rights(Actor.of(request.user), client.grants)]:
            told = _("Left alone, since they may do what you may not: {clients}.")
            messages.warning(request, told.format(clients=first_of(stronger, 20)))
        if not (chosen := clients.exclude(pk__in=[client.pk for client in stronger])):
            return None
        question = Question(request, title, intro.format(clients=", ".join(map(str, chosen))), about=chosen)
        if not question.is_confirmed:
            return self.ask(request, question)
        tokens = [(client.name, client.new_token()) for client in chosen]
        for client in chosen:
            client.revoked = False
            client.save(update_fields=["token_hash", "revoked"])
            with project_language():
                self.log_change(request, client, pgettext("deed", "Replaced the token."))
        return self._redirect_to_tokens(request, tokens)

    def tokens_view(self, request: HttpRequest) -> HttpResponse:
        return self.page(request, "batchjobs/tokens.html", _("New token"), tokens=request.session.pop(_NEW_TOKENS, []))

    def _redirect_to_tokens(self, request: HttpRequest, tokens: list[tuple[str, str]]) -> HttpResponse:
        """Put the new tokens in the session and redirect to their page, so that a reload cannot replace them again."""
        request.session[_NEW_TOKENS] = tokens
        # Save at once, because the second request of a double click may ask for the tokens before this one ends.
        request.session.save()
        return redirect(admin_url("batchjobs_client_tokens"))


def _label_of(sort: str) -> Words:
    if sort == COMPANIES:
        return _("Companies")
    return grants[sort].label if sort in grants and grants[sort].label else sort.capitalize()


def _fields_for(user: Any, client: Client | None) -> dict[str, forms.Field]:
    fields = {sort: _field_for(sort, user, client.granted(sort) if client else []) for sort in grants}
    if scopes.are_set_up():
        held_to = client.granted(COMPANIES) if client else sorted(Actor.of(user).companies or ())
        help_text = _("With commas between them. Empty for all.")
        fields[COMPANIES] = forms.CharField(
            label=_label_of(COMPANIES), required=False, initial=", ".join(held_to), help_text=help_text
        )
    return fields


def _field_for(sort: str, user: Any, granted: list[str]) -> forms.Field:
    choices = [(name, name) for name in sorted({*grants[sort].offered(Actor.of(user)), *granted})]
    help_text = grants[sort].help if choices else _("There are none yet.")
    return forms.MultipleChoiceField(
        label=_label_of(sort),
        choices=choices,
        initial=granted,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=help_text,
    )
