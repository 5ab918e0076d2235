from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from batchjobs.kit.actors import user_named
from batchjobs.kit.commands import RefusingCommand, object_id
from staging import approvals, decisions


class Command(RefusingCommand):
    help = "Approve an import, which stages it, or reject it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("import_id", type=object_id)
        parser.add_argument("--user", required=True, metavar="NAME", help="Who decides. It cannot be the uploader.")
        parser.add_argument("--reject", action="store_true")
        parser.add_argument("--comment", default="", metavar="TEXT", help="A rejection needs one.")

    def handle(self, *args: Any, import_id: int, user: str, reject: bool, comment: str, **options: Any) -> None:
        if not (approval := approvals.waiting().filter(source_import=import_id).first()):
            raise CommandError(f"Import {import_id} does not wait for approval.")
        if reject:
            decisions.reject(approval.pk, user_named(user), comment)
            self.stdout.write(f"Import {import_id} is rejected.")
            return
        decisions.approve(approval.pk, user_named(user), comment, in_a_job=False)
        self.stdout.write(f"Import {import_id} is approved and staged: {approvals.size_of(approval)}.")
