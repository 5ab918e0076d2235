"""What the project's scripts share."""

import io
import json
from pathlib import Path
from tempfile import mkstemp

from django.core.management import call_command
from django.test import Client

from firm.models import Note


def companies_of(user):
    return ["A"] if user.username == "clerk" else None


def command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output, stderr=io.StringIO())
    return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()


def file_of(*lines):
    path = Path(mkstemp(".csv")[1])
    path.write_text("\n".join(lines) + "\n")
    return path


def voucher(number, day):
    return file_of(
        "journal,voucher,date,account,amount", f"VE,{number},{day},1000,5.00", f"VE,{number},{day},4000,-5.00"
    )


def notes():
    return list(Note.objects.order_by("pk").values_list("text", flat=True))


def call(token, path, body):
    return Client().post(f"/api/v1/{path}", body, "application/json", headers={"Authorization": f"Bearer {token}"})


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client
