"""Models whose every change goes into the audit trail, wherever it is made.

Django's signals do not say who saves a record. So the admin and the commands name their actor for as long as they work.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple

from django.contrib.admin import AdminSite
from django.db.models.signals import m2m_changed, post_delete, post_save, pre_save
from django.http import HttpRequest
from django.utils.translation import gettext as _
from django.utils.translation import pgettext

from batchjobs.kit import audit
from batchjobs.kit.actors import PROGRAM, Actor
from batchjobs.kit.language import project_language
from batchjobs.kit.text import storable, yes_or_no

Values = Mapping[str, str]
# Says who is acting. It is a function, because finding that out may take queries and is seldom needed.
_acting: ContextVar[Callable[[], Actor] | None] = ContextVar("batchjobs_acting", default=None)
# Where nobody has been named, the last of these is asked. The app adds one that knows of the task that is running.
fallbacks: list[Callable[[], Actor]] = [lambda: PROGRAM]


class Watch(NamedTuple):
    topic: str
    fields: Collection[str]
    # Returns the companies that a user must have to see the entries about this record.
    companies: Callable[[Any], list[str]] = lambda record: []
    # The trail says that these fields have changed, and leaves out their values.
    secrets: Collection[str] = ()


_watches: dict[Any, Watch] = {}


@contextmanager
def acting_as(find_actor: Callable[[], Actor]) -> Iterator[None]:
    outer = _acting.set(find_actor)
    try:
        yield
    finally:
        _acting.reset(outer)


def name_users_of(site: AdminSite) -> None:
    """Make every page of the site act as its user, including pages that are not ours, such as those of groups."""
    admin_view = site.admin_view

    def admin_view_as_user(view: Any, cacheable: bool = False) -> Any:
        @wraps(view)
        def as_user(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            with acting_as(lambda: Actor.of(request.user)):
                return view(request, *args, **kwargs)

        return admin_view(as_user, cacheable)

    site.admin_view = admin_view_as_user  # type: ignore[method-assign]


def watch(model: Any, how: Watch) -> None:
    _watches[model] = how
    pre_save.connect(_before_save, model)
    post_save.connect(_after_save, model)
    post_delete.connect(_after_delete, model)
    for field in model._meta.many_to_many:
        if field.name in how.fields:
            m2m_changed.connect(_on_links_changed, field.remote_field.through)


@contextmanager
def changes_among(records: Any) -> Iterator[None]:
    """Record what the block does to the records that a queryset matches. Bulk writes send no signals, and need this."""
    if records.model not in _watches:
        yield
        return
    before = {record.pk: _values_of(record) for record in records.all()}
    yield
    by = _actor()
    audit.record_all(filter(None, (_entry(one, before.get(one.pk), _values_of(one), by) for one in records.all())))


def _actor() -> Actor:
    return (_acting.get() or fallbacks[-1])()


@project_language()
def _values_of(record: Any) -> Values:
    fields = [field for field in record._meta.concrete_fields if field.name in _watches[type(record)].fields]
    return {field.name: _as_text(getattr(record, field.attname)) for field in fields}


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return yes_or_no(value)
    if isinstance(value, dict):
        return "; ".join(f"{name}: {', '.join(listed)}" for name, listed in sorted(value.items()))
    return "" if value is None else storable(str(value))


@project_language()
def _entry(record: Any, old: Values | None, new: Values | None, by: Actor) -> audit.AuditEntry | None:
    """Describe how the record's values went from `old` to `new`. None stands for a record that does not exist."""
    if old == new:
        return None
    how, changes = _watches[type(record)], {}
    for name in old or new or ():
        pair = [(old or {}).get(name, ""), (new or {}).get(name, "")]
        if pair[0] != pair[1] and (name not in how.secrets or (old and new)):
            if name in how.secrets:
                # Translators: These two stand for the values of a secret before and after a change.
                pair = [pgettext("secret", "old"), pgettext("secret", "new")]
            changes[str(record._meta.get_field(name).verbose_name)] = pair
    action = "created" if old is None else "deleted" if new is None else "changed"
    return audit.entry(how.topic, action, record, by=by, changes=changes, companies=how.companies(record))


def _is_recorded(sender: Any, using: str, raw: bool, update_fields: Iterable[str] | None) -> bool:
    """Loading a fixture is not recorded. Neither is a save of other fields alone, such as a user's last login."""
    touches_watched_field = update_fields is None or any(name in _watches[sender].fields for name in update_fields)
    return using == "default" and not raw and touches_watched_field


def _before_save(sender: Any, instance: Any, using: str, raw: bool, update_fields: Any, **kwargs: Any) -> None:
    if _is_recorded(sender, using, raw, update_fields):
        stored = None if instance.pk is None else sender._base_manager.filter(pk=instance.pk).first()
        instance._values_before_save = stored and _values_of(stored)


def _after_save(sender: Any, instance: Any, **kwargs: Any) -> None:
    if "_values_before_save" in vars(instance):
        before, stored = vars(instance).pop("_values_before_save"), sender._base_manager.get(pk=instance.pk)
        if entry := _entry(stored, before, _values_of(stored), _actor()):
            entry.save()


def _after_delete(sender: Any, instance: Any, using: str, **kwargs: Any) -> None:
    if using == "default" and (entry := _entry(instance, _values_of(instance), None, _actor())):
        entry.save()


def _on_links_changed(sender: Any, instance: Any, action: str, model: Any, pk_set: Any, **kwargs: Any) -> None:
    """Record links that are added or removed, such as a group's permissions. `instance` may be at either end."""
    if action not in ("post_add", "post_remove", "pre_clear") or kwargs["using"] != "default" or pk_set == set():
        return
    others = model._base_manager.filter(pk__in=pk_set or ())
    # A permission's name includes its content type.
    links = [field.name for field in others.model._meta.concrete_fields if field.many_to_one]
    detail = _links_in_words(action, others.select_related(*links) if links else others)
    how = _watches.get(type(instance)) or _watches[model]
    entry = audit.entry(how.topic, "changed", instance, by=_actor(), companies=how.companies(instance))
    entry.detail = storable(detail, 100_000)
    entry.save()


@project_language()
def _links_in_words(action: str, others: Any) -> str:
    records = others.model._meta.verbose_name_plural
    if action == "pre_clear":
        # Translators: “records” is a plural such as “groups”. Set it off with a colon if its gender would matter.
        return _("Removed all {records}.").format(records=records)
    # Translators: “records” is a plural such as “groups”. Set it off with brackets if its gender would matter.
    said = _("Added {records}: {names}.") if action == "post_add" else _("Removed {records}: {names}.")
    return said.format(records=records, names="; ".join(sorted(map(str, others))))
