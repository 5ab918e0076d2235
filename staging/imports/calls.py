"""Importing a file for the command or a program, which give the kind by name and the options as keywords."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from batchjobs.extension import actor_for, companies_to_work_on, current_task
from batchjobs.kit.actors import Actor, user_named
from batchjobs.kit.refusals import Refusal
from staging.imports.lifecycle import import_file
from staging.imports.options import ImportOptions, flag_for
from staging.kinds import RegisteredKind, kind_named
from staging.models import Import, ImportProfile, ImportStatus, Reading


def import_by_name(
    name: str, path: str | PathLike[str], keywords: dict[str, Any], *, by: Actor
) -> tuple[Import | None, Reading]:
    kind, given = kind_named(name), {key: value for key, value in keywords.items() if value is not None}
    user = given.pop("user", None)
    if user:
        by = _on_behalf_of(user_named(user) if isinstance(user, str) else user, by)
    dry_run = bool(given.pop("dry_run", False))
    return import_file(kind, Path(path), _options(kind, given), by=by, dry_run=dry_run)


def import_for_code(name: str, path: str | PathLike[str], keywords: dict[str, Any]) -> tuple[Import | None, Reading]:
    """Import as a program or, inside a task, for the task's run and within its company."""
    if (ctx := current_task.get()) and kind_named(name).scope_field:
        companies_to_work_on(ctx)
    return import_by_name(name, path, keywords, by=actor_for())


def summary(source: Import | None, reading: Reading) -> dict[str, Any]:
    counts = {name: getattr(reading, name) for name in ("lines", "rows", "errors", "skipped", "mended")}
    problems = [{"line": line, "code": code, "message": message} for line, code, message in reading.problems]
    found: dict[str, Any] = {"totals": reading.totals, "warnings": reading.warnings, "problems": problems}
    waits = {"waits_for_approval": True} if source and source.status != ImportStatus.STAGED else {}
    found["recognised"] = reading.recognised or None
    found["created"] = {plural: names for plural, (_count, names) in reading.created.items()}
    return {"import": source and source.pk, **counts, **found, **waits}


def check_options(kind: RegisteredKind, keywords: dict[str, Any]) -> None:
    """Raise ValidationError if the options do not suit the kind. A profile is in the database, and is not checked."""
    _options(kind, {key: value for key, value in keywords.items() if key != "profile"}).check(kind)


def _on_behalf_of(user: Any, caller: Actor) -> Actor:
    """Return `user` as an actor who reaches only the companies that both the user and the caller may see."""
    actor = Actor.of(user).as_program()
    limits = [companies for companies in (actor.companies, caller.companies) if companies is not None]
    return replace(actor, companies=frozenset.intersection(*limits) if limits else None, helpers=caller.people)


def _options(kind: RegisteredKind, given: dict[str, Any]) -> ImportOptions:
    saved = _profile(kind, given.pop("profile", ""))
    flags = {
        *saved.flags,
        *given.pop("flags", ()),
        *(flag for flag in kind.code.import_flags if given.pop(flag, False)),
    }
    mapping = saved.mapping | _mapping_as_dict(given.pop("mapping", {})) | _mapping_as_dict(given.pop("map", {}))
    if unknown := sorted(given.keys() - saved.as_json().keys()):
        # Translators: {kind} is the name of a kind of staged rows.
        raise Refusal(_("{option} does not apply to {kind}.").format(option=flag_for(unknown[0]), kind=kind))
    given |= {name: [given[name]] for name in ("fill_down", "skip") if isinstance(given.get(name), str)}
    given |= {name: str(given[name]) for name in ("posting_date", "expect_total", "scale") if name in given}
    return ImportOptions.from_json(saved.as_json() | given | {"flags": sorted(flags), "mapping": mapping})


def _profile(kind: RegisteredKind, name: str) -> ImportOptions:
    if not name:
        return ImportOptions()
    if not (profile := ImportProfile.objects.filter(kind=kind.name, name=name).first()):
        # Translators: {kind} is the name of a kind of staged rows.
        raise Refusal(_("There is no profile “{name}” for {kind}.").format(name=name, kind=kind))
    return ImportOptions.from_json(profile.options)


def _mapping_as_dict(mapping: dict[str, str] | list[Any]) -> dict[str, str]:
    """Return the mapping as a dict. It may be given as a dict, as pairs, or as texts of the form field=COLUMN."""
    if isinstance(mapping, dict):
        return mapping
    pairs = (each.partition("=")[::2] if isinstance(each, str) else each for each in mapping)
    return {field.strip(): column for field, column in pairs}
