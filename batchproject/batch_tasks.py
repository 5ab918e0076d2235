from importlib import import_module

from django.conf import settings

if settings.DATABASES["default"]["NAME"] == "demo":
    import_module("batchproject.demo.scenes")
    import_module("batchproject.demo.month_end")
    import_module("batchproject.demo.night")
