from typing import Any

from django.core.management.base import CommandError

from batchjobs.kit.commands import RefusingCommand, english_count
from batchjobs.monitoring.verify import broken_guarantees


class Command(RefusingCommand):
    help = "Check the guarantees against the database. Exits 1 and names the rows if one is broken."

    def handle(self, *args: Any, **options: Any) -> None:
        broken = broken_guarantees()
        self.stdout.write("\n".join(broken) or "All guarantees hold.")
        if broken:
            raise CommandError(f"{english_count(len(broken), 'check')} failed.")
