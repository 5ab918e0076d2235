from importlib import import_module

from django.apps import AppConfig


class ProjectConfig(AppConfig):
    name = "batchproject"

    def ready(self) -> None:
        import_module("batchproject.wiring")
