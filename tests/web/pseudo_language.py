"""A language in which every marked text has wide letters, so that any ordinary letter on a page was not marked."""

import re
import string
from pathlib import Path

import django
import django_filters
from babel.messages.catalog import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from tests.processes import ROOT

CODE = "qaa"
WIDE_LETTER = re.compile("[Ａ-Ｚａ-ｚ]")
_WIDE = str.maketrans(string.ascii_letters, "".join(chr(ord(letter) + 0xFEE0) for letter in string.ascii_letters))
# Placeholders, tags and the options of commands are the same in every language.
FIXED = re.compile(r"(\{\w*\}|%(?:\(\w+\))?[sdr]|</?\w[^>]*>|&\w+;|(?<![\w-])--[a-z][a-z-]*)")


def write_catalogue(folder):
    """The messages are those of the German catalogues: ours, Django's and django-filter's."""
    catalogue = Catalog(fuzzy=False)
    for package in (ROOT / "batchjobs", Path(django.__file__).parent, Path(django_filters.__file__).parent):
        for path in package.glob("**/locale/de/LC_MESSAGES/django.po"):
            with path.open("rb") as file:
                for message in filter(lambda message: message.id, read_po(file)):
                    forms = tuple(map(_widened, message.id)) if message.pluralizable else _widened(message.id)
                    catalogue.add(message.id, forms, context=message.context)
    (target := folder / CODE / "LC_MESSAGES").mkdir(parents=True)
    with (target / "django.mo").open("wb") as file:
        write_mo(file, catalogue)


def _widened(text):
    return "".join(part if place % 2 else part.translate(_WIDE) for place, part in enumerate(FIXED.split(text)))
