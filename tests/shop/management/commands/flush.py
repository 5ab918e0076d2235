from django.core.management.base import BaseCommand
from django.db import connection

from batchjobs.kit import db
from batchjobs.models import BatchServer

# What `migrate` made, and the rows of a server that several tests share.
_KEPT = {
    "django_migrations",
    "django_content_type",
    "auth_permission",
    "auth_group",
    "auth_group_permissions",
    "batchjobs_batchserver",
    "batchjobs_worker",
}


class Command(BaseCommand):
    help = "In place of Django's, which takes half a second after each test that commits."
    requires_system_checks = []
    stealth_options = ("database", "interactive", "reset_sequences", "allow_cascade", "inhibit_post_migrate")

    @db.operation
    def handle(self, **options):
        db.execute("; ".join(f"DELETE FROM {table}" for table in set(connection.introspection.table_names()) - _KEPT))
        BatchServer.objects.exclude(name="shared").delete()
