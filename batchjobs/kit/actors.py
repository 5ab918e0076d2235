"""Who acts. Operations take `by`: a user, a text that names someone at the command line, or None for a program."""

from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import PermissionDenied

from batchjobs.kit.text import storable

NAME_LENGTH = 200


def user_of(by: object) -> Any:
    return by if isinstance(by, AbstractBaseUser) else None


def name_of(by: object) -> str:
    """What a history keeps, since it outlives the user."""
    return storable(str(by or ""), NAME_LENGTH)


def may(by: object, permission: str) -> bool:
    """Only users are held to permissions. Commands and programs have the database's password anyway."""
    return bool(by.has_perm(permission)) if hasattr(by, "has_perm") else True


def require(by: object, permission: str) -> None:
    if not may(by, permission):
        raise PermissionDenied
