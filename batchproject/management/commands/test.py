import os
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from batchproject.home import checkout


class Command(BaseCommand):
    help = "Run the tests on a throwaway database. Further arguments go to pytest: -m slow runs the long ones."
    requires_system_checks = []

    def run_from_argv(self, argv: list[str]) -> None:
        self.pytest_arguments = argv[2:]
        super().run_from_argv(argv[:2])

    def handle(self, *args: Any, **options: Any) -> None:
        if not (root := checkout()):
            raise CommandError("The tests come with a checkout, not with the installed package.")
        os.chdir(root)
        os.environ.pop("DJANGO_SETTINGS_MODULE", None)
        os.execv(sys.executable, [sys.executable, "-m", "pytest", *getattr(self, "pytest_arguments", [])])
