"""Who acts. Operations take `by`: a user, an `Actor`, a text that names someone, or None for a program."""

from collections.abc import Collection, Iterable
from typing import Any, Self

from django.contrib.auth import get_user_model
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import PermissionDenied, ValidationError

from batchjobs.kit.text import storable

NAME_LENGTH = 200
ID_LENGTH = 64


class Actor(str):
    """A named caller, such as a client, that is limited by companies but not by permissions. It may act for a user."""

    user: Any
    companies: frozenset[str] | None
    # The ids of further users who have had a hand in what this actor does.
    behind: Collection[str] = ()

    def __new__(cls, name: str, *, user: Any = None, companies: Iterable[str] | None = None) -> Self:
        actor = super().__new__(cls, name)
        actor.user, actor.companies = user, None if companies is None else frozenset(companies)
        return actor


def user_of(by: object) -> Any:
    if isinstance(by, Actor):
        return by.user
    return by if isinstance(by, AbstractBaseUser) else None


def name_of(by: object) -> str:
    """The name to record in a history. It is stored as text, because the history outlives the user."""
    return storable(str(by or ""), NAME_LENGTH)


def id_of(by: object) -> str:
    """The user's id, or "". A history records the id too, because a name can change or pass to someone else."""
    return str(user.pk) if (user := user_of(by)) else ""


def user_with_id(user_id: object) -> Any:
    users: Any = get_user_model()._default_manager
    return users.filter(pk=user_id).first() if user_id else None


def user_named(name: str) -> Any:
    """Find the user that a command's option names. The command line does not authenticate that user."""
    model: Any = get_user_model()
    if not (user := model._default_manager.filter(**{model.USERNAME_FIELD: storable(name)}).first()):
        raise ValidationError(f"There is no user {name}.")
    return user


def may(by: object, permission: str) -> bool:
    """Only users are held to permissions. Commands and programs have the database's password anyway."""
    return bool(by.has_perm(permission)) if hasattr(by, "has_perm") else True


def require(by: object, permission: str) -> None:
    if not may(by, permission):
        raise PermissionDenied
