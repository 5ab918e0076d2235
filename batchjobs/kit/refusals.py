"""The one way to say no. A refusal has changed nothing, and its message is for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError


class Refusal(ValidationError):
    """A ValidationError that can carry `details` which help to mend the input, such as the headers of a file."""

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message, code=code)
        self.details = details

    def __str__(self) -> str:
        return str(self.message)


def message_of(refusal: ValidationError) -> str:
    return " ".join(refusal.messages)


def details_of(refusal: ValidationError) -> dict[str, Any]:
    return refusal.details if isinstance(refusal, Refusal) else {}


@contextmanager
def blamed_on(subject: str) -> Iterator[None]:
    """Puts the subject before the message of any refusal in the block."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{subject}: {refusal}", code=refusal.code, **refusal.details) from None
    except ValidationError as error:
        raise ValidationError([f"{subject}: {message}" for message in error.messages]) from None


class UnknownHere(KeyError):
    """This process's code lacks something that a newer or older release of the project may have."""

    def __str__(self) -> str:
        return str(self.args[0])
