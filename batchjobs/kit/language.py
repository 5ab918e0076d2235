"""Which language a text is made in.

A page is in its reader's language, which is Django's active one. Stored text has many readers, so it is in the
project's language, whoever caused it to be written.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils import translation
from django.utils.functional import Promise

# A text, or a lazy one that is translated when it is used.
if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise as Words
else:
    Words = str | Promise

__all__ = ["Words", "own_language", "project_language", "source_of", "untranslated"]


@contextmanager
def project_language() -> Iterator[None]:
    """Make the texts of a block, or of a function that this decorates, in the project's language."""
    if translation.get_language() == settings.LANGUAGE_CODE:
        yield
    else:
        with translation.override(settings.LANGUAGE_CODE):
            yield


def own_language() -> AbstractContextManager[None]:
    """Begin the block in the project's language, and afterwards undo any language that users' code has activated."""
    return translation.override(settings.LANGUAGE_CODE)


def untranslated() -> AbstractContextManager[None]:
    """Make the texts of a block as the source has them, so that they are the same whatever the project's language."""
    return translation.override(None)


def source_of(text: Words) -> str:
    """Return a lazy text as the source has it, by which code can recognise it in any language."""
    with untranslated():
        return str(text)
