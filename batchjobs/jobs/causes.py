"""What a task passes on to the work that it starts."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from batchjobs.engine.attempts.tracing import current_claim
from batchjobs.models import Lineage, Run


def lineage_of_new_work(start: datetime | None = None) -> dict[str, Any] | None:
    """Return the lineage to store, or None unless a task is starting the work at once. Raises Runaway."""
    if not (claim := current_claim.get()) or (start and start > timezone.now()):
        return None
    stored, name, caption = Run.objects.values_list("lineage", "job__name", "job__caption").get(pk=claim.run_id)
    lineage = Lineage.from_stored(stored).followed_by(name or f"“{caption}”")
    lineage.refuse_if_endless()
    return lineage.to_store()
