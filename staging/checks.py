"""System checks: each names a wrong setting and its fix."""

import re
from dataclasses import fields
from datetime import date
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core import checks
from django.core.exceptions import ValidationError

from batchjobs.kit import scopes
from batchjobs.kit.refusals import message_of
from batchjobs.models import validate_name
from staging.conf import DEFAULTS, setting
from staging.imports.calls import check_options
from staging.inboxes.folders import Inbox
from staging.kinds import kind_named, kinds
from staging.readers import SCALES, Export, currency_digits


@checks.register("batchjobs")
def check_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    found: list[checks.CheckMessage] = [
        checks.Error(f"STAGING has no setting {name}.", hint=f"It knows {', '.join(DEFAULTS)}.", id="staging.E001")
        for name in getattr(settings, "STAGING", {})
        if name not in DEFAULTS
    ]
    if (currency := setting("CURRENCY")) and currency_digits(currency) is None:
        hint = "Use an ISO code in capitals, such as EUR."
        found.append(checks.Error(f"STAGING['CURRENCY'] is {currency!r}.", hint=hint, id="staging.E002"))
    if (timeout := setting("ARRIVAL_TIMEOUT_SECONDS")) is not None and not (
        isinstance(timeout, int | float) and timeout > 0
    ):
        problem, hint = f"STAGING['ARRIVAL_TIMEOUT_SECONDS'] is {timeout!r}.", "Set it to a number above 0, or to None."
        found.append(checks.Error(problem, hint=hint, id="staging.E003"))
    if not _is_a_day_of_every_year(start := setting("FINANCIAL_YEAR_STARTS")):
        problem, hint = f"STAGING['FINANCIAL_YEAR_STARTS'] is {start!r}.", 'Give a month and a day, such as "04-01".'
        found.append(checks.Error(problem, hint=hint, id="staging.E006"))
    for name, options in setting("INBOXES").items():
        if fix := _fix_for_inbox(name, options):
            found.append(checks.Error(f"The inbox {name} is not set up rightly.", hint=fix, id="staging.E004"))
    # A flag of any other name simply hides the option of that name, for its own kind.
    own_options = {"flags", "mapping", "map", "profile", "user", "dry_run", "json"}
    for kind in kinds.values():
        for flag in own_options.intersection(kind.code.import_flags):
            problem = f"The kind {kind} has the import flag {flag}, which is an option of every import."
            found.append(checks.Error(problem, hint="Give the flag another name.", id="staging.E008"))
    for entry in setting("EXPORTS"):
        if fix := _fix_for_export(entry):
            found.append(checks.Error(f"STAGING['EXPORTS'] has a wrong entry: {entry!r}.", hint=fix, id="staging.E007"))
    if not isinstance(listed := setting("APPROVAL"), list | tuple | set) or set(listed) - kinds.keys():
        hint = f"Set it to a list of: {', '.join(sorted(kinds))}."
        found.append(checks.Error(f"STAGING['APPROVAL'] is {listed!r}.", hint=hint, id="staging.E005"))
    if not apps.is_installed("ninja"):
        hint = "Add 'ninja' to INSTALLED_APPS."
        found.append(checks.Warning("The HTTP API's pages will load from a CDN.", hint=hint, id="staging.W001"))
    return found


def _is_a_day_of_every_year(month_and_day: object) -> bool:
    try:
        return date.fromisoformat(f"2001-{month_and_day}").isoformat() == f"2001-{month_and_day}"
    except ValueError:
        return False


def _fix_for_export(entry: Any) -> str:
    """Return how to fix an entry of STAGING["EXPORTS"], or "" if the entry is right."""
    try:
        export = Export(**entry)
        known = {column.name for column in kind_named(export.kind).file_columns}
        for pattern in (*export.when.values(), *export.hold.values()):
            re.compile(pattern)
    except (TypeError, AttributeError):
        return (
            f"Give a dict with a name, a kind and a map. It may have: {', '.join(key.name for key in fields(Export))}."
        )
    except (ValidationError, re.error) as mistake:
        return message_of(mistake) if isinstance(mistake, ValidationError) else f"A pattern is wrong: {mistake}."
    if unknown := {*export.map, *export.fill_down, *export.offset} - known:
        return f"{export.kind} has no field {min(unknown)}."
    if export.scale not in ("", *SCALES):
        return f"Its scale is one of the texts {', '.join(SCALES)}."
    return "" if export.name and export.map else "Give it a name and a map."


def _fix_for_inbox(name: str, options: Any) -> str:
    """Return how to fix the inbox's options, or "" if they are right.

    A wrong option would send every file to failed/.
    """
    try:
        inbox = Inbox(name, **options)
        validate_name(inbox.event or name)
        scopes.checked_name(inbox.scope or name)
        check_options(kind_named(inbox.kind), dict(inbox.options))
    except TypeError:
        return f"Give it a dict with a kind. It may have: {', '.join(option.name for option in fields(Inbox)[1:])}."
    except ValidationError as refusal:
        return message_of(refusal)
    if not (inbox.storage in settings.STORAGES if inbox.storage else inbox.path):
        return "Give it a path, or as its storage an alias in STORAGES."
    if not (isinstance(inbox.settle_seconds, int | float) and inbox.settle_seconds >= 0):
        return "Its settle_seconds is a number of 0 or more."
    return "Its options cannot have again." if inbox.options.get("again") else ""
