"""The base of our model admins. Each page acts only on what it showed, and only within its user's companies."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.contrib.admin.utils import flatten_fieldsets
from django.contrib.admin.views.main import ChangeList
from django.contrib.auth import get_permission_codename, get_user_model
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods

from batchjobs.kit import db, scopes, shown_zone
from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import columns, filter_bar
from batchjobs.kit.admin.forms import SPAN_FIELDS, ModelForm
from batchjobs.kit.admin.lists import BoundedChangeList
from batchjobs.kit.admin.once import once
from batchjobs.kit.admin.questions import CHECKSUM, OF_OBJECT, ListedForm, Question, checksum, not_newer, sent_number
from batchjobs.kit.effects import Effect
from batchjobs.kit.html import status_of
from batchjobs.kit.language import Words
from batchjobs.kit.panels import Panel
from batchjobs.kit.refusals import message_of
from batchjobs.kit.site import admin_url

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
    TabularInline = admin.TabularInline[Any, Any]
else:
    ModelAdmin, TabularInline = admin.ModelAdmin, admin.TabularInline

GET, POST, FORM = ["GET", "HEAD"], ["POST"], ["GET", "HEAD", "POST"]


class BaseAdmin(ModelAdmin):
    form: Any = ModelForm
    formfield_overrides = SPAN_FIELDS
    action_form = ListedForm
    change_form_template = "batchjobs/change_form.html"
    change_list_template = "batchjobs/list.html"
    # The title of the list, if the model's plural name will not do.
    list_title: Words = ""
    # Whether other tables decide who may see an object, which makes counting slow.
    reach_needs_lookups = False
    # These actions are offered only on lists for which `fitting_actions` returns them.
    narrowed_actions: Collection[str] = ()
    # django-unfold offers to add an object only if this is set.
    show_add_link = True
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50
    ordering = ["-pk"]

    class Media:
        css = {"all": ["batchjobs/admin.css"]}
        js = ["batchjobs/admin.js"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Wrap the subclass's method, so that the company filter applies even if that method never calls super().
        own = self.get_queryset
        self.get_queryset = lambda request: scopes.within_reach(own(request), Actor.of(request.user))  # type: ignore[method-assign]

    @property
    def urls(self) -> list[URLPattern]:
        patterns = self.get_urls()
        for pattern in patterns:
            pattern.callback = _in_users_zone(once(pattern.callback))
        return patterns

    def route(
        self, pattern: str, view: Callable[..., Any], name: str, permission: str, methods: list[str]
    ) -> URLPattern:
        """Make the URL pattern of a further page, named `<app>_<model>_<name>` like the model's own pages.

        `permission` is a codename in the model's app. If it is "", whoever may view the list may open the page.

        A pattern that starts with an id is about one of this list's objects, and answers 404 for any other.
        """

        @wraps(view)
        def checked(request: HttpRequest, **kwargs: Any) -> Any:
            if permission:
                Actor.of(request.user).require(f"{self.opts.app_label}.{permission}")
            elif not self.has_view_permission(request):
                raise PermissionDenied
            object_id = next(iter(kwargs.values())) if pattern.startswith("<int:") else None
            if object_id is not None and not self.get_queryset(request).filter(pk=object_id).exists():
                raise Http404
            return view(request, **kwargs)

        guarded = self.admin_site.admin_view(require_http_methods(methods)(checked))
        return path(pattern, guarded, name=f"{self.opts.app_label}_{self.opts.model_name}_{name}")

    def page(self, request: HttpRequest, template: str, title: Words, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        common = {"title": title, "opts": self.opts, "media": self.media}
        return TemplateResponse(request, template, self.admin_site.each_context(request) | common | context)

    def ask(self, request: HttpRequest, question: Question, **context: Any) -> HttpResponse:
        context = {"submit": question.title, "carried": question.carried, "forms": [question.form]} | context
        return self.page(request, "batchjobs/question.html", question.title, question=question, **context)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return BoundedChangeList

    def prepare_page(self, request: HttpRequest, objects: list[Any]) -> None:
        """Fetch, in a query or two, what the page's columns would fetch row by row."""

    @admin.display(description=gettext_lazy("status"), ordering="status")
    def state(self, obj: Any) -> str:
        """A column for a model with a `status`."""
        return status_of(obj)

    def counted_ahead(self, request: HttpRequest) -> int:
        """How many rows a list counts, from the start of its current page, before it stops and says "more than"."""
        return 1000 if self.reach_needs_lookups and not Actor.of(request.user).sees_all else 10_000

    def total_of(self, objects: QuerySet[Any]) -> str | None:
        """The total of the listed objects, in words, or None if this list has no total."""
        return None

    def buttons_of(self, obj: Any) -> Mapping[str, Words]:
        """The list actions that fit this object, each with the label of its button on the object's page."""
        return {}

    def panels_of(self, request: HttpRequest, obj: Any) -> list[Panel]:
        return []

    def offered_buttons(self, request: HttpRequest, obj: Any) -> Mapping[str, Words]:
        allowed = self.get_actions(request)
        return {action: label for action, label in self.buttons_of(obj).items() if action in allowed}

    def fitting_actions(self, request: HttpRequest) -> Mapping[str, Words | None]:
        """Return those of `narrowed_actions` that can apply to this list, each mapped to a new label or to None."""
        return {}

    def get_action_choices(
        self, request: HttpRequest, default_choices: Any = None, action_location: Any = None
    ) -> list[tuple[str, Any]]:
        # Django 6.1 added the last argument, and the earlier versions do not take it.
        given = {"default_choices": default_choices, "action_location": action_location}
        choices = super().get_action_choices(
            request, **{name: value for name, value in given.items() if value is not None}
        )
        # A POST may come from an older page, so it may name any action. The action reports what it left alone.
        if request.method == "POST" or not self.narrowed_actions:
            return choices
        fitting = self.fitting_actions(request)
        offered = (choice for choice in choices if choice[0] in fitting or choice[0] not in self.narrowed_actions)
        return [(name, fitting.get(name) or label) for name, label in offered]

    def get_list_display(self, request: HttpRequest) -> Any:
        return columns.for_list(self.model, super().get_list_display(request))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = {"title": self.list_title or capfirst(self.opts.verbose_name_plural)}
        response = super().changelist_view(request, title | (extra_context or {}))
        context = getattr(response, "context_data", None) or {}
        if not (listed := context.get("cl")):
            return response
        if context.get("action_form"):
            context["action_form"].initial |= listed.listed
        # A long list is added up by a second request, so that its page does not wait.
        is_later = listed.is_cut and "X-Live" not in request.headers
        total = self.total_of(listed.matches.none() if is_later else listed.matches)
        context |= filter_bar.of(request, listed) | {"total": total, "total_is_later": is_later and total is not None}
        return response

    def response_action(self, request: HttpRequest, queryset: QuerySet[Any], *args: Any, **kwargs: Any) -> Any:
        queryset = not_newer(request, queryset)
        is_about_all = request.POST.get("select_across", "0") not in ("0", "", "False")
        listed = request.POST.get(CHECKSUM) if is_about_all and not self._only_reads(request) else None
        if listed and listed != checksum(queryset)[0]:
            messages.error(request, _("The list has changed since you opened it, so nothing was done. Look again."))
            return None
        response = super().response_action(request, queryset, *args, **kwargs)
        is_done = isinstance(response, HttpResponseRedirect) and response.url == request.get_full_path()
        if is_done and (pk := sent_number(request, OF_OBJECT)) and self.get_queryset(request).filter(pk=pk).exists():
            return HttpResponseRedirect(admin_url(f"{self.opts.app_label}_{self.opts.model_name}_change", pk))
        return response

    def object_to_show(self, request: HttpRequest, object_id: str) -> Any:
        """Fetch the object of a read-only page, and refuse a POST. Changes go through routes of their own."""
        if request.method not in GET or not self.has_view_permission(request):
            raise PermissionDenied
        if (found := self.get_object(request, object_id)) is None:
            raise Http404
        return found

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if request.method == "POST":
            # Saves of one model take turns, so that the check of a unique field sees what the other has just stored.
            db.lock("change form", self.opts.label)
        if request.method == "POST" and object_id and object_id.isdecimal() and self.has_change_permission(request):
            # Lock the row first, so that the form is compared with the values that it will overwrite.
            stored = scopes.within_reach(self.model._base_manager.filter(pk=object_id), Actor.of(request.user))
            found = stored.select_for_update(no_key=True).first()
            if found and not self.has_change_permission(request, found):
                refusal = _("You may not change “{name}” as it is now. Nothing was saved.")
                messages.error(request, refusal.format(name=found))
                return HttpResponseRedirect(request.path)
        return super().changeform_view(request, object_id, *args, **kwargs)

    def get_field_queryset(self, db: str | None, db_field: Any, request: HttpRequest) -> QuerySet[Any]:
        offered = super().get_field_queryset(db, db_field, request)
        return scopes.within_reach(
            db_field.related_model._default_manager.all() if offered is None else offered, Actor.of(request.user)
        )

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django lists the objects that block a deletion, whatever their company. Hide them from limited users."""
        *doomed, protected = super().get_deleted_objects(objs, request)
        return *doomed, protected if Actor.of(request.user).sees_all or not protected else [_("It is in use.")]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        stored = {field.name for field in self.opts.concrete_fields}
        obj.save(update_fields=stored.intersection(form.changed_data) if change else None)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        main, inlines = context["adminform"], context["inline_admin_formsets"]
        columns.tidy_read_only(request, main, self.model, main.readonly_fields)
        for inline in inlines:
            read_only = inline.readonly_fields if inline.has_change_permission else flatten_fieldsets(inline.fieldsets)
            columns.tidy_read_only(request, inline, inline.opts.model, read_only)
        context["forms"] = [main.form, *(form for inline in inlines for form in inline.formset.initial_forms)]
        if obj := kwargs.get("obj"):
            context |= {"title": capfirst(str(obj)), "subtitle": None, "panels": self.panels_of(request, obj)}
            context["buttons"] = self.offered_buttons(request, obj)
        return super().render_change_form(request, context, *args, **kwargs)

    def _only_reads(self, request: HttpRequest) -> bool:
        method = getattr(self, request.POST.get("action", ""), None)
        return list(getattr(method, "allowed_permissions", ())) == ["view"]


class ReadOnlyAdmin(BaseAdmin):
    """For records that nobody may change, superusers included."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class DeletedWithUsers(ReadOnlyAdmin):
    """For records that can be deleted only along with their user. Otherwise they would block that user's deletion."""

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        users, own_pages = get_user_model()._meta, f"{self.opts.app_label}_{self.opts.model_name}_"
        elsewhere = not (request.resolver_match and own_pages in request.resolver_match.view_name)
        return elsewhere and request.user.has_perm(f"{users.app_label}.{get_permission_codename('delete', users)}")


class BaseInline(TabularInline):
    form = ModelForm
    formfield_overrides = SPAN_FIELDS
    extra = 0


def _in_users_zone(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def zoned(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        shown_zone.follow(request)
        return view(request, *args, **kwargs)

    return zoned


@contextmanager
def refusals_shown(request: HttpRequest) -> Iterator[None]:
    """Catch a refusal in the block, and show its message to the user as an error."""
    try:
        yield
    except ValidationError as refusal:
        messages.error(request, message_of(refusal))


def report(request: HttpRequest, said: Words, effect: Effect, sequel: Words = "", **values: object) -> None:
    """Tell the user what an action did, as `Effect.in_words` does. `sequel` is added, and may be safe HTML."""
    level = messages.SUCCESS if effect.is_whole else messages.WARNING
    messages.add_message(request, level, format_html("{} {}", effect.in_words(said, **values), sequel))
