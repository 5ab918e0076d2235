"""The admin's navigation, in the order of people's work and not by app."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from django.contrib.admin import AdminSite
from django.db.models import Model
from django.http import HttpRequest
from django.utils.text import slugify

from batchjobs.kit.language import Words, source_of
from batchjobs.kit.site import admin_url


@dataclass
class Page:
    """An entry in the navigation that is not a model's list."""

    title: Words
    url_name: str
    is_for: Callable[[HttpRequest], object]


@dataclass(order=True)
class Section:
    rank: int
    # This is the untranslated title, which is the same for all readers.
    name: str
    title: Words = field(compare=False)
    entries: list[type[Model] | Page] = field(default_factory=list, compare=False)


_sections: dict[str, Section] = {}
# A model's list is left out if its function here returns false, which means that the feature is turned off.
in_use: dict[type[Model], Callable[[], object]] = {}


def add(rank: int, title: Words, *entries: type[Model] | Page) -> None:
    name = source_of(title)
    _sections.setdefault(name, Section(rank, name, title)).entries.extend(entries)


def arrange_navigation(site: AdminSite) -> None:
    """Group the pages of Batchjobs by work, ahead of the site's own apps."""
    by_app = site.get_app_list

    def by_work(request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = by_app(request, app_label)
        if app_label:
            return apps
        lists = {entry["model"]: entry for app in apps for entry in app["models"]}
        ours = [_section_as_app(section, site, request, lists) for section in sorted(_sections.values())]
        others = [app | {"models": [entry for entry in app["models"] if entry["model"] in lists]} for app in apps]
        return [app for app in ours + others if app["models"]]

    site.get_app_list = by_work  # type: ignore[method-assign]


def _section_as_app(section: Section, site: AdminSite, request: HttpRequest, lists: dict[Any, Any]) -> dict[str, Any]:
    """Build the section in the shape of one of Django's apps, and remove the section's models from `lists`."""
    entries: list[dict[str, Any]] = []
    for entry in section.entries:
        if isinstance(entry, Page):
            page = {"name": entry.title, "object_name": entry.url_name, "admin_url": admin_url(entry.url_name)}
            entries += [page | {"view_only": True}] if entry.is_for(request) else []
        elif (listed := lists.pop(entry, None)) and listed["admin_url"] and in_use.get(entry, lambda: True)():
            title = getattr(site.get_model_admin(entry), "list_title", "") or listed["name"]
            entries.append(listed | {"name": title, "add_url": None})
    # Django highlights every entry whose URL is a part of the page's URL. Only the longest match should be highlighted,
    # so a "?" is added to the others to stop them from matching.
    marked = [link for link in entries if link["admin_url"] in request.path]
    for link in sorted(marked, key=lambda link: len(link["admin_url"]))[:-1]:
        link["admin_url"] += "?"
    first_url = entries[0]["admin_url"] if entries else ""
    return {"name": section.title, "app_label": slugify(section.name), "app_url": first_url, "models": entries}
