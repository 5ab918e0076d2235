"""Runs a management command on the worker's database: `python -m batchjobs.jobs.programs.manage DATABASE NAME …`."""

import sys

from django.conf import settings
from django.core.management import execute_from_command_line

if __name__ == "__main__":
    settings.DATABASES["default"]["NAME"] = sys.argv[1]
    execute_from_command_line(["manage.py", *sys.argv[2:]])
