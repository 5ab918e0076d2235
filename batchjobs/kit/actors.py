"""Whoever does something: a user, a client of the HTTP API, or the system.

Every operation takes an Actor. Its permissions and companies decide what is allowed, and the audit trail names it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self

from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _

from batchjobs.conf import setting
from batchjobs.kit.text import storable

NAME_LENGTH = 200
ID_LENGTH = 64
# A set of companies, or None for all of them.
Companies = frozenset[str] | None
# No user has this company, so what belongs to it is open only to those who see them all.
UNKNOWN = ""


class Sort(Enum):
    USER = auto()
    CLIENT = auto()
    # The last two are the system: someone at the command line, or code.
    COMMAND = auto()
    PROGRAM = auto()


@dataclass(frozen=True)
class Actor:
    sort: Sort
    # This is empty for a program that gave no name.
    name: str
    companies: Companies
    # The user who acts, or for whom the system acts.
    user: Any = None
    # The ids of further users who have had a hand in what this actor does, and so may not approve it.
    helpers: frozenset[str] = frozenset()

    @classmethod
    def of(cls, user: Any) -> Self:
        return cls(Sort.USER, storable(str(user), NAME_LENGTH), _companies_of(user), user)

    @classmethod
    def program(cls, name: str = "", *, user: Any = None, companies: Iterable[str] | None = None) -> Self:
        held_to = None if companies is None else frozenset(companies)
        return cls(Sort.PROGRAM, storable(name, NAME_LENGTH), held_to, user)

    def __str__(self) -> str:
        # Translators: This stands in place of a user's name, mostly after “by”.
        return self.name or _("a program")

    @property
    def user_id(self) -> str:
        """The user's id, or "". The audit trail has it too, because a name can change or pass to someone else."""
        return "" if self.user is None or self.user.pk is None else str(self.user.pk)

    @property
    def people(self) -> frozenset[str]:
        """The ids of all the users who have a hand in what this actor does."""
        return (self.helpers | {self.user_id}) - {""}

    @property
    def is_system(self) -> bool:
        return self.sort in (Sort.COMMAND, Sort.PROGRAM)

    @property
    def is_person(self) -> bool:
        return self.sort in (Sort.USER, Sort.COMMAND)

    @property
    def sees_all(self) -> bool:
        return self.companies is None

    def may_see(self, companies: Iterable[str]) -> bool:
        return self.companies is None or self.companies.issuperset(companies)

    def may(self, permission: str) -> bool:
        """Only users are held to permissions. The system has the database's password, and a client has its grants."""
        return self.sort != Sort.USER or bool(self.user.has_perm(permission))

    def require(self, permission: str) -> None:
        if not self.may(permission):
            raise PermissionDenied

    def as_program(self) -> Self:
        """The same name, user and companies, but not held to permissions."""
        return replace(self, sort=Sort.PROGRAM)


# Code that acts of its own accord, for all companies.
PROGRAM = Actor.program()


def user_with_id(user_id: object) -> Any:
    users: Any = get_user_model()._default_manager
    return users.filter(pk=user_id).first() if user_id else None


def user_named(name: str) -> Any:
    """Find the user that a command's option names. The command line does not authenticate that user."""
    model: Any = get_user_model()
    if not (user := model._default_manager.filter(**{model.USERNAME_FIELD: storable(name)}).first()):
        raise ValidationError(f"There is no user {name}.")
    return user


def _companies_of(user: Any) -> Companies:
    if not setting("SCOPES"):
        return None
    # The companies are cached on the user for the request, as Django caches permissions.
    if not hasattr(user, "_batchjobs_companies"):
        given = import_string(setting("SCOPES"))(user) if user.is_authenticated else ()
        given = [given] if isinstance(given, str) else given
        user._batchjobs_companies = None if given is None else frozenset(map(str, given)) - {UNKNOWN}
    found: Companies = user._batchjobs_companies
    return found
