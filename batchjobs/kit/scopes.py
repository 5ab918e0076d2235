"""Companies: which of them someone may see, and the one filter that holds everything to that.

What belongs to several companies is open only to those who may see them all. What belongs to none is open to everyone.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.module_loading import import_string

from batchjobs.conf import setting
from batchjobs.kit.actors import Actor, name_of, user_of
from batchjobs.kit.text import storable

Objects = TypeVar("Objects", bound=QuerySet[Any, Any])
Companies = frozenset[str] | None  # None for all of them

# No user has this company, so what belongs to it is open only to those who see them all.
UNKNOWN = ""
NAME_LENGTH = 100

# For each model, a function gives the filter for someone with these companies. An object of a model with no rule is
# visible if the objects that its foreign keys point to are.
rules: dict[type[models.Model], Callable[[frozenset[str], object], Q]] = {}


def are_set_up() -> bool:
    return bool(setting("SCOPES"))


def companies_of(by: Any) -> Companies:
    if isinstance(by, Actor):
        return by.companies
    if not (hasattr(by, "has_perm") and are_set_up()):
        return None
    # The companies are cached on the user for the request, as Django caches permissions.
    if not hasattr(by, "_batchjobs_companies"):
        given = import_string(setting("SCOPES"))(by) if by.is_authenticated else ()
        given = [given] if isinstance(given, str) else given
        by._batchjobs_companies = None if given is None else frozenset(map(str, given)) - {UNKNOWN}
    found: Companies = by._batchjobs_companies
    return found


def sees_all(by: object) -> bool:
    return companies_of(by) is None


def may_see(by: object, companies: Iterable[str]) -> bool:
    return (own := companies_of(by)) is None or own.issuperset(companies)


def within_reach(objects: Objects, by: object) -> Objects:
    """Those of the objects that the user's companies let them see."""
    if (companies := companies_of(by)) is None:
        return objects
    return objects.filter(_rule_for(objects.model, companies, by, ()))


def is_within_reach(instance: models.Model, by: object) -> bool:
    return sees_all(by) or within_reach(type(instance)._base_manager.filter(pk=instance.pk), by).exists()


def strangers_to(user: Any) -> list[Any]:
    """The ids of the staff who have no company in common with the user."""
    if (own := companies_of(user)) is None:
        return []
    if not hasattr(user, "_batchjobs_strangers"):
        model = get_user_model()
        has_staff_field = any(field.name == "is_staff" for field in model._meta.fields)
        users = model._default_manager.filter(**{"is_staff": True} if has_staff_field else {})
        staff = ((other.pk, companies_of(other)) for other in users)
        user._batchjobs_strangers = [pk for pk, theirs in staff if theirs and own.isdisjoint(theirs)]
    return list(user._batchjobs_strangers)


def as_actor(by: object) -> Actor:
    """The same person with the same companies, but not held to permissions."""
    return Actor(name_of(by), user=user_of(by), companies=companies_of(by))


def anyone_with(companies: Iterable[str] | None) -> Actor:
    """A nameless actor, for asking what anyone with these companies may see."""
    return Actor("", companies=companies)


def only_of(companies: frozenset[str]) -> Q:
    """The rule for a model with a `companies_field`."""
    return Q(companies__contained_by=sorted(companies))


def limit_of(companies: Iterable[str]) -> Companies:
    """The companies that work belonging to `companies` may touch, or None if the work has no limit."""
    return None if not (named := frozenset(companies)) or UNKNOWN in named else named


def checked_name(company: object) -> str:
    if not (isinstance(company, str) and company.strip() and storable(company, NAME_LENGTH) == company):
        raise ValidationError(f"A company is a plain text of at most {NAME_LENGTH} characters.")
    return company


def in_words(companies: Iterable[str]) -> str:
    return "All" if UNKNOWN in (names := sorted(companies)) else ", ".join(names)


def companies_field(**options: Any) -> Any:
    return models.JSONField("company", default=list, db_default=[], blank=True, **options)


def _rule_for(model: Any, companies: frozenset[str], by: object, visited: tuple[Any, ...]) -> Q:
    model = model._meta.concrete_model
    if model in rules:
        return rules[model](companies, by)
    rule = Q()
    for link in model._meta.concrete_fields:
        if not link.is_relation or link.related_model in (model, *visited):
            continue
        if of_target := _rule_for(link.related_model, companies, by, (model, *visited)):
            targets = link.related_model._base_manager.filter(**{link.target_field.name: OuterRef(link.attname)})
            is_open = Q(Exists(targets.filter(of_target)))
            rule &= Q(**{link.attname: None}) | is_open if link.null else is_open
    return rule
