"""The base of our model admins."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_http_methods

from batchjobs.kit.actors import require
from batchjobs.kit.admin.lists import BoundedChangeList
from batchjobs.kit.effects import Effect
from batchjobs.kit.refusals import message_of

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
    ModelForm = forms.ModelForm[Any]
else:
    ModelAdmin = admin.ModelAdmin
    ModelForm = forms.ModelForm

GET, POST, FORM = ["GET", "HEAD"], ["POST"], ["GET", "HEAD", "POST"]


class BaseAdmin(ModelAdmin):
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50
    ordering = ["-pk"]

    class Media:
        css = {"all": ["batchjobs/admin.css"]}
        js = ["batchjobs/admin.js"]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return BoundedChangeList

    def prepare_page(self, objects: list[Any]) -> None:
        """Fetch, in a query or two, what the page's columns would fetch row by row."""

    def route(
        self, pattern: str, view: Callable[..., Any], name: str, permission: str, methods: list[str]
    ) -> URLPattern:
        """A further page, named like the model's own. `permission` is a codename of the model's app."""

        @wraps(view)
        def checked(request: HttpRequest, **kwargs: Any) -> Any:
            require(request.user, f"{self.opts.app_label}.{permission}")
            return view(request, **kwargs)

        guarded = self.admin_site.admin_view(require_http_methods(methods)(checked))
        return path(pattern, guarded, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def object_to_show(self, request: HttpRequest, object_id: str) -> Any:
        """For a page that only shows. Changes go through routes of their own."""
        if request.method not in GET or not self.has_view_permission(request):
            raise PermissionDenied
        if (found := self.get_object(request, object_id)) is None:
            raise Http404
        return found

    def page(self, request: HttpRequest, template: str, title: str, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        common = {"title": title, "opts": self.opts, "media": self.media}
        return TemplateResponse(request, template, self.admin_site.each_context(request) | common | context)

    def ask(self, request: HttpRequest, title: str, form: forms.BaseForm, **context: Any) -> HttpResponse:
        """The page between a list action and its effect. It posts back to the list, filters and selection intact."""
        carried = [
            (name, value)
            for name in (ACTION_CHECKBOX_NAME, "action", "select_across")
            for value in request.POST.getlist(name)
        ]
        context = {"submit": title, "carried": [*carried, ("answered", "1")]} | context
        return self.page(request, "batchjobs/form.html", title, forms=[form], **context)


class ReadOnlyAdmin(BaseAdmin):
    """For records that nobody may change, superusers included."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def answers(request: HttpRequest) -> Any:
    """The data for the form of `ask`, once it has been sent."""
    return request.POST if "answered" in request.POST else None


@contextmanager
def refusals_shown(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except ValidationError as refusal:
        messages.error(request, message_of(refusal))


def report(request: HttpRequest, verb: str, effect: Effect, sequel: str = "") -> None:
    """`sequel` may be safe HTML."""
    level = messages.SUCCESS if effect.is_whole else messages.WARNING
    messages.add_message(request, level, format_html("{} {}", effect.in_words(verb), sequel))
