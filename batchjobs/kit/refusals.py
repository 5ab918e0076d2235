"""The one way to say no. A refusal has changed nothing, and its message is for the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit.language import Words


class Refusal(ValidationError):
    """A ValidationError that can carry `details` which help to mend the input, such as the headers of a file."""

    def __init__(self, message: Words, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message, code=code)
        self.details = details

    def __str__(self) -> str:
        return str(self.message)


def message_of(refusal: ValidationError) -> str:
    return " ".join(refusal.messages)


def details_of(refusal: ValidationError) -> dict[str, Any]:
    return refusal.details if isinstance(refusal, Refusal) else {}


@contextmanager
def blamed_on(subject: Words) -> Iterator[None]:
    """Puts the subject before the message of any refusal in the block."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(_blamed(subject, str(refusal)), code=refusal.code, **refusal.details) from None
    except ValidationError as error:
        raise ValidationError([_blamed(subject, message) for message in error.messages]) from None


def _blamed(subject: Words, message: str) -> str:
    # Translators: The subject names what is wrong, such as a line of a file, and the message says why.
    return _("{subject}: {message}").format(subject=subject, message=message)


class UnknownHere(KeyError):
    """This process's code lacks something that a newer or older release of the project may have."""

    def __str__(self) -> str:
        return str(self.args[0])
