"""No user is shown a link that would be refused."""

from urllib.parse import urlsplit

from django.http import HttpRequest
from django.urls import Resolver404, get_script_prefix, resolve


def may_open(request: HttpRequest, url: str) -> bool:
    """Whether the admin's permissions let the user open this URL. A URL outside a model admin counts as open."""
    try:
        match = resolve("/" + urlsplit(url).path.removeprefix(get_script_prefix()))
    except Resolver404:
        return True
    if not (model_admin := getattr(match.func, "model_admin", None)):
        return True
    if (match.url_name or "").endswith("_add"):
        return bool(model_admin.has_add_permission(request))
    return bool(model_admin.has_view_or_change_permission(request))
