"""The admin site that our pages are on."""

from django.conf import settings
from django.contrib.admin import AdminSite
from django.urls import reverse
from django.utils.module_loading import import_string

from batchjobs.conf import setting

_LOOPBACK = ("localhost", ".localhost", "127.0.0.1", "[::1]")


def admin_site() -> AdminSite:
    site: AdminSite = import_string(setting("ADMIN_SITE"))
    return site


def absolute_url(path: str) -> str:
    """For a link in a mail. Without SITE_URL, the host is the first that the settings name in full."""
    origins = [origin for origin in settings.CSRF_TRUSTED_ORIGINS if "*" not in origin]
    scheme = "https" if settings.SESSION_COOKIE_SECURE or settings.SECURE_SSL_REDIRECT else "http"
    hosts = [host.removeprefix(".") for host in settings.ALLOWED_HOSTS if host not in ("*", *_LOOPBACK)]
    sites = [setting("SITE_URL"), *origins, *(f"{scheme}://{host}" for host in hosts), "http://localhost:8000"]
    return f"{next(filter(None, sites)).rstrip('/')}{path}"


def admin_url(name: str, *args: object) -> str:
    """For example, `admin_url("shop_customer_change", 7)`."""
    return reverse(f"{admin_site().name}:{name}", args=args)
