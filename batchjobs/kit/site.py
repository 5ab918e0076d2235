"""The admin site that our pages are on."""

from django.contrib.admin import AdminSite
from django.urls import reverse
from django.utils.module_loading import import_string

from batchjobs.conf import setting


def admin_site() -> AdminSite:
    site: AdminSite = import_string(setting("ADMIN_SITE"))
    return site


def admin_url(name: str, *args: object) -> str:
    """For example, `admin_url("shop_customer_change", 7)`."""
    return reverse(f"{admin_site().name}:{name}", args=args)
