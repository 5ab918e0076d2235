"""Companies: which of them someone may see, and the one filter that holds everything to that.

What belongs to several companies is open only to those who may see them all. What belongs to none is open to everyone.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from batchjobs.conf import setting
from batchjobs.kit.actors import UNKNOWN as UNKNOWN
from batchjobs.kit.actors import Actor
from batchjobs.kit.actors import Companies as Companies
from batchjobs.kit.text import storable

Objects = TypeVar("Objects", bound=QuerySet[Any, Any])
NAME_LENGTH = 100
# These filters match every object, and none.
OPEN, CLOSED = Q(pk__isnull=False), Q(pk__in=[])

# For each model, a function gives the filter for someone with these companies. An object of a model with no rule is
# visible if the objects that its foreign keys point to are. If no key leads to a rule either, it is closed.
rules: dict[type[models.Model], Callable[[frozenset[str], Actor], Q]] = {}
# The labels of models that belong to no company, such as calendars. A key to one of these opens no other model.
shared: set[str] = set()


def are_set_up() -> bool:
    return bool(setting("SCOPES"))


def within_reach(objects: Objects, by: Actor) -> Objects:
    """Those of the objects that the actor's companies let them see."""
    if by.companies is None:
        return objects
    if (rule := _rule_for(objects.model, by.companies, by, ())) is None:
        rule = OPEN if _is_shared(objects.model) else CLOSED
    return objects if rule is OPEN else objects.filter(rule)


def is_within_reach(instance: models.Model, by: Actor) -> bool:
    return by.sees_all or within_reach(type(instance)._base_manager.filter(pk=instance.pk), by).exists()


def strangers_to(user: Any) -> list[Any]:
    """The ids of the staff who have companies, and none in common with this user."""
    if (own := Actor.of(user).companies) is None:
        return []
    if not hasattr(user, "_batchjobs_strangers"):
        model = get_user_model()
        has_staff_field = any(field.name == "is_staff" for field in model._meta.fields)
        users = model._default_manager.filter(**{"is_staff": True} if has_staff_field else {})
        staff = ((other.pk, Actor.of(other).companies) for other in users)
        user._batchjobs_strangers = [pk for pk, theirs in staff if theirs and own.isdisjoint(theirs)]
    return list(user._batchjobs_strangers)


def only_of(companies: frozenset[str]) -> Q:
    """The rule for a model with a `companies_field`."""
    return Q(companies__contained_by=sorted(companies))


def limit_of(companies: Iterable[str]) -> Companies:
    """The companies that work belonging to `companies` may touch, or None if the work has no limit."""
    return None if not (named := frozenset(companies)) or UNKNOWN in named else named


def checked_name(company: object) -> str:
    if not (isinstance(company, str) and company.strip() and storable(company, NAME_LENGTH) == company):
        raise ValidationError(_("A company is a plain text of at most {limit} characters.").format(limit=NAME_LENGTH))
    return company


def in_words(companies: Iterable[str]) -> str:
    return pgettext("companies", "All") if UNKNOWN in (names := sorted(companies)) else ", ".join(names)


def companies_field(**options: Any) -> Any:
    return models.JSONField(gettext_lazy("company"), default=list, db_default=[], blank=True, **options)


def open_unless_linked(model: Any, companies: frozenset[str], by: Actor) -> Q:
    """The rule for a model that has no company of its own, and is open unless its foreign keys lead to one."""
    return _rule_by_links(model, companies, by, ()) or OPEN


def _is_shared(model: Any) -> bool:
    declared = {*shared, *setting("SHARED_MODELS"), get_user_model()._meta.label}
    return model._meta.concrete_model._meta.label_lower in map(str.lower, declared)


def _rule_for(model: Any, companies: frozenset[str], by: Actor, visited: tuple[Any, ...]) -> Q | None:
    """Return the filter for the model's objects, or None if no rule covers them."""
    model = model._meta.concrete_model
    if model in rules:
        return rules[model](companies, by)
    return _rule_by_links(model, companies, by, visited)


def _rule_by_links(model: Any, companies: frozenset[str], by: Actor, visited: tuple[Any, ...]) -> Q | None:
    rule, is_covered = Q(), False
    for link in model._meta.concrete_fields:
        if not link.is_relation or link.related_model in (model, *visited):
            continue
        of_target = _rule_for(link.related_model, companies, by, (model, *visited))
        is_covered |= of_target is not None
        if of_target is not None and of_target is not OPEN:
            targets = link.related_model._base_manager.filter(**{link.target_field.name: OuterRef(link.attname)})
            is_open = Q(Exists(targets.filter(of_target)))
            rule &= Q(**{link.attname: None}) | is_open if link.null else is_open
    return (rule or OPEN) if is_covered else None
