import os
import sys

from django.conf import settings


def child_environment() -> dict[str, str]:
    """Return an environment in which a new interpreter finds the same settings and apps as this one."""
    ours = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONUNBUFFERED": "1"}
    if module := getattr(settings, "SETTINGS_MODULE", None):
        ours["DJANGO_SETTINGS_MODULE"] = module
    return os.environ | ours
