"""What the project's scripts share."""

import io
import json
from pathlib import Path
from tempfile import mkstemp

from django.core.management import call_command
from django.test import Client

from books.models import Note


def command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output, stderr=io.StringIO())
    return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()


def file_of(*lines):
    path = Path(mkstemp(".csv")[1])
    path.write_text("\n".join(lines) + "\n")
    return path


def notes():
    return list(Note.objects.order_by("pk").values_list("text", flat=True))


def send(token, kind, row):
    headers = {"Authorization": f"Bearer {token}"}
    return Client().post(f"/api/v1/staging/{kind}", row, "application/json", headers=headers)


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client
