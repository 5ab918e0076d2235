from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandError
from django.db.models import Q

from batchjobs.kit.actors import Actor, user_named
from batchjobs.kit.commands import RefusingCommand
from staging.erasing import erasure
from staging.kinds import RegisteredDocumentKind, RegisteredKind, Rows, kind_named
from staging.models import SourceLine
from staging.models.row import is_text


class Command(RefusingCommand):
    help = "Erase the personal values of some rows, and every copy of them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", metavar="KIND")
        parser.add_argument("--where", action="append", required=True, metavar="FIELD=VALUE", help="All must hold.")
        parser.add_argument("--reason", required=True, help="It goes into the audit trail.")
        parser.add_argument("--user", required=True, metavar="NAME", help="Who erases, and needs the permission.")
        parser.add_argument("--dry-run", action="store_true", help="Only show how much would be erased.")
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, kind: str, where: list[str], reason: str, dry_run: bool, **options: Any) -> None:
        rows = (of_kind := kind_named(kind)).rows
        for condition in where:
            rows = _narrowed(of_kind, rows, condition)
        done = erasure.erase(of_kind, rows, reason, by=Actor.of(user_named(options["user"])), dry_run=dry_run)
        if options["json"]:
            self.write_json(asdict(done) | {"remarks": list(map(str, done.remarks))})
        else:
            self.stdout.write("\n".join(["This would be erased:" if dry_run else "Erased:", *done.in_words()]))


def _narrowed(kind: RegisteredKind, rows: Rows, condition: str) -> Rows:
    name, _, value = condition.partition("=")
    fields = {"id": kind.model._meta.pk, **kind.all_fields}
    if name not in fields or not value.strip() or "\0" in value:
        raise CommandError(f"--where takes FIELD=VALUE, with a value and one of these fields: {', '.join(fields)}.")
    field = fields[name]
    wanted = {f"{field.name}__iexact": value.strip()} if is_text(field) else {field.attname: field.to_python(value)}
    if isinstance(kind, RegisteredDocumentKind) and name in kind.line_fields:
        return rows.filter(pk__in=kind.lines.filter(**wanted).values(kind.link.attname))
    # A row that was grouped from several lines shows only the first one's values.
    grouped = SourceLine.objects.filter(kind=kind.name, **{f"values__{name}__iexact": value.strip()})
    return rows.filter(Q(**wanted) | Q(pk__in=grouped.values("row_id")))
