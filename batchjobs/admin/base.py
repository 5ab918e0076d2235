"""What all our admin pages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Paginator
from django.db import DataError, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_http_methods

from batchjobs import db
from batchjobs.site import admin_url
from batchjobs.templatetags.batchjobs import when

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
    ModelForm = forms.ModelForm[Any]
else:
    ModelAdmin = admin.ModelAdmin
    ModelForm = forms.ModelForm

COUNTED_AHEAD = 10_000
GET, POST, FORM = ["GET", "HEAD"], ["POST"], ["GET", "HEAD", "POST"]


class _AtLeast(int):
    def __str__(self) -> str:
        return f"{int(self)}+"


class BoundedChangeList(ChangeList):
    """Scans once, and only so far: an exact count of millions of rows is what makes a list slow."""

    def get_results(self, request: HttpRequest) -> None:
        try:
            with transaction.atomic():
                self._find_page()
        except (DataError, IndexError, ValueError) as error:  # a lookup typed into the address
            raise IncorrectLookupParameters(error) from error
        if isinstance(self.model_admin, BaseAdmin):
            self.model_admin.prepare_page(list(self.result_list))

    def _find_page(self) -> None:
        start = (min(max(self.page_num, 1), 10**6) - 1) * self.list_per_page
        end, ordering = start + self.list_per_page, self.queryset.query.order_by
        # Unordered, so that the scan can be parallel and stop early. If it finds them all, it is not made again.
        found = list(self.queryset.order_by().values_list("pk", flat=True)[: start + COUNTED_AHEAD + 1])
        count, is_cut = len(found), len(found) > start + COUNTED_AHEAD
        matches = self.queryset if is_cut else db.with_ids(self.root_queryset, sorted(found)).order_by(*ordering)
        page = self.root_queryset.filter(pk__in=list(matches.values_list("pk", flat=True)[start:end]))
        self.result_list = self.apply_select_related(page).order_by(*ordering)
        self.result_count = _AtLeast(count - 1) if is_cut else count
        self.page_num = min(end, count + self.list_per_page - 1) // self.list_per_page or 1
        self.paginator = Paginator(range(self.result_count), self.list_per_page)
        self.full_result_count, self.show_full_result_count, self.show_admin_actions = None, False, True
        self.can_show_all, self.multi_page = False, count > self.list_per_page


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
            require(request, f"{self.opts.app_label}.{permission}")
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
    """History and postings: nobody may change them, superusers included."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def require(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied


def answers(request: HttpRequest) -> Any:
    """The data for the form of `ask`, once it has been sent."""
    return request.POST if "answered" in request.POST else None


@contextmanager
def refusals_shown(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except ValidationError as refusal:
        messages.error(request, " ".join(refusal.messages))


def link(text: object, name: str, *args: object) -> str:
    return format_html('<a href="{}">{}</a>', admin_url(name, *args), text)


def link_to(instance: Any) -> str:
    return link(instance, f"{instance._meta.app_label}_{instance._meta.model_name}_change", instance.pk)


def time_column(field: str, description: str) -> Callable[[Any], str]:
    """A time with its zone."""

    def column(instance: Any) -> str:
        return when(getattr(instance, field))

    column.__name__ = field
    return admin.display(column, description=description, ordering=field)
