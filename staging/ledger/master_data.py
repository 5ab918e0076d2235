"""Keeping out twins: records whose codes differ only in case or spacing, such as v1000 and V1000.

No constraint can do this, because a database may hold such pairs already.
"""

from collections.abc import Sequence
from typing import Any

from django.db.models import F, TextField
from django.db.models.expressions import RawSQL

from batchjobs.kit import db
from staging.ledger.keys import name_key
from staging.ledger.models import Vendor


def twins(model: Any, field: str, codes: Sequence[str], *, apart_from: int | None = None) -> dict[str, str]:
    """Map each new code that has a twin, either stored or earlier among `codes`, to that twin's spelling.

    Other callers for the same model wait until this transaction ends, so that two twins cannot be added at once.
    """
    db.lock("staging_ledger", "codes", model._meta.label)
    keys = dict(
        db.fetch(
            "SELECT code, :key FROM unnest(:codes::text[]) sent(code)",
            key=db.expression(name_key(RawSQL("sent.code", [], TextField()))),
            codes=list(codes),
        )
    )
    stored = model.objects.exclude(pk=apart_from).annotate(key=F("account_key") if model is Vendor else name_key(field))
    alike = dict(stored.filter(db.among("key", set(keys.values()))).order_by("pk").values_list(field, "key"))
    spellings = {key: code for code, key in reversed(alike.items())}
    return {
        code: spellings[keys[code]]
        for code in codes
        if code not in alike and spellings.setdefault(keys[code], code) != code
    }
