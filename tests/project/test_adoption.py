"""The wheel in a bare `startproject`: the tutorial as written, in a host with habits of its own."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.manual import text_of
from tests.processes import ROOT

NEEDS_A_PERSON = ("pip install", "createsuperuser")
HOST = {
    "mysite/settings.py": """
INSTALLED_APPS += ["people"]
AUTH_USER_MODEL = "expenses.Person"
BATCHJOBS = {"ADMIN_SITE": "people.site.back_office"}
DATABASES["default"]["ATOMIC_REQUESTS"] = True
DATABASES["default"]["OPTIONS"]["server_side_binding"] = True
MIDDLEWARE += ["django.contrib.auth.middleware.LoginRequiredMiddleware"]
""",
    "mysite/urls.py": 'from people.site import back_office\nurlpatterns += [path("office/", back_office.urls)]\n',
    "people/__init__.py": "",
    "people/site.py": 'from django.contrib.admin import AdminSite\nback_office = AdminSite("office")\n',
    "expenses/models.py": """
import uuid
from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models

class Person(AbstractBaseUser, PermissionsMixin):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    badge = models.CharField(max_length=20, unique=True)
    is_staff = True
    USERNAME_FIELD = "badge"
    objects = BaseUserManager()
""",
    "people/batch_tasks.py": """
from django_q.tasks import async_task
from batchjobs.api import batch_task

@batch_task
def delegate(ctx):
    async_task("builtins.str", str(ctx.run_by))
""",
}
VISIT = """
import subprocess, sys
from django.contrib import admin
from django.contrib.auth.models import Group
from django.test import Client
from django_q.models import OrmQ
import batchjobs
from batchjobs.api import BatchHeader
from expenses.models import Expense, Person, StagedClaim

assert "site" in batchjobs.__file__
assert not any(m._meta.app_label in ("batchjobs", "staging") for m in admin.site._registry)
person = Person.objects.create(badge="B-7")
person.groups.set(Group.objects.filter(name__in=["Finance", "Batch operator"]))
client = Client(SERVER_NAME="localhost")
assert client.post("/api/v1/staging/claims").status_code == 401
client.force_login(person)
row = f"expenses/stagedclaim/{StagedClaim.objects.get(status='error').pk}/change/"
for page in ("", row, "batchjobs/batchjob/overview/", "batchjobs/run/1/change/",
             "staging/errorentry/causes/", "staging/import/1/change/"):
    assert client.get(f"/office/{page}").status_code == 200, page
mended = {"employee": "E-21", "day": "2026-03-15", "amount": "120", "currency": "EUR", "_repost": 1}
client.post(f"/office/{row}", mended)
header = BatchHeader("Delegate", run_by=person)
header.add_task("people.delegate")
header.save()
subprocess.run([sys.executable, "manage.py", "batch_server", "--burst", "--threads", "1"], check=True)
print(Expense.objects.count(), [(queued.key, queued.task["args"]) for queued in OrmQ.objects.all()])
"""


def append(path, text):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}")


@pytest.mark.slow(once=True)
def test_the_tutorial_works_from_the_wheel_with_a_custom_user_model_and_admin_site(django_db_setup, database, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"batchjobs/py.typed", "staging/py.typed"} <= set(wheel.namelist())
        wheel.extractall(
            tmp_path / "site",
            [name for name in wheel.namelist() if not name.startswith(("batchproject", "staging/ledger"))],
        )
    (project := tmp_path / "project").mkdir()
    database.create_database("tutorial")
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    env |= {"PYTHONPATH": str(tmp_path / "site"), "DATABASE_URL": database.url("tutorial")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"

    def shell(script, **options):
        done = subprocess.run(["sh", "-ec", script], cwd=project, env=env, capture_output=True, text=True, **options)
        assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stdout + done.stderr
        return done.stdout

    def follow(page):
        said = ""
        steps = re.findall(r"(?:(Add to|Write) `(\S+)`:\n\n)?```\w+\n(.*?)```", text_of(page), re.S)
        for verb, name, block in steps:
            if verb == "Write":
                (project / name).write_text(block)
            elif verb:
                append(project / name, block)
            elif not any(text in block for text in NEEDS_A_PERSON):
                if "makemigrations" in block:
                    for host_file, text in HOST.items():
                        append(project / host_file, text)
                said += shell(block)
        return said

    said = follow("tutorial.md")
    assert "Posted: 60.50 EUR" in said
    assert said.count("Found 1 test") == 2
    assert shell("python manage.py shell -v 0", input=VISIT).strip() == "3 [('default', ('B-7',))]"
    assert "Found 1 test" in follow("kinds.md#go-on-with-the-expense-claims")
