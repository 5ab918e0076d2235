from importlib import import_module

from django.apps import apps
from django.contrib import admin

admin.site.site_header = admin.site.site_title = "Batchjobs"
admin.site.index_title = "Overview"
admin.site.index_template = "batchproject/index.html"
admin.site.site_url = None

# Whoever may add a schedule on django-q2's own pages can run any Python function.
import_module("django_q.admin")
admin.site.unregister(
    [model for model in apps.get_app_config("django_q").get_models() if admin.site.is_registered(model)]
)
