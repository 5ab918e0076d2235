import shutil
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from babel.messages.mofile import read_mo
from babel.messages.pofile import read_po
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError

from batchproject.home import checkout

SOURCES = ("batchproject", "batchjobs", "staging", "templates")
# All apps share one catalogue, so that a word is translated once.
LOCALE = Path("batchjobs/locale")


class Command(BaseCommand):
    help = "Bring the catalogues up to date with the source, and compile them. It needs GNU gettext."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--check", action="store_true", help="Change nothing, and exit 1 if one is out of date.")
        parser.add_argument("--add", metavar="LOCALE", help="Start the catalogue of another language, such as pt_BR.")

    def handle(self, *args: Any, check: bool, add: str | None, **options: Any) -> None:
        if not (root := checkout()):
            raise CommandError("The catalogues are kept in a checkout, not in the installed package.")
        with TemporaryDirectory() as folder:
            fresh = _make_catalogues(root, Path(folder), add)
            if not check:
                shutil.copytree(fresh, root / LOCALE, dirs_exist_ok=True)
            problems = list(_problems(fresh, root / LOCALE))
        if problems:
            raise CommandError("\n".join(["The catalogues are not up to date:", *problems[:50]]))


def _make_catalogues(root: Path, copy: Path, added: str | None) -> Path:
    """Work on a copy, in which the catalogues lie above the apps and the templates, as Django's commands expect."""
    for name in SOURCES:
        shutil.copytree(root / name, copy / name, ignore=shutil.ignore_patterns("locale", "migrations", "__pycache__"))
    fresh: Path = shutil.copytree(root / LOCALE, copy / "locale")
    locales = [*(path.name for path in fresh.iterdir()), *filter(None, [added])]
    with chdir(copy):
        kept_short = {"add_location": "file", "no_wrap": True, "no_obsolete": True}
        call_command("makemessages", locale=locales, extensions=["py", "html", "svg"], verbosity=0, **kept_short)
        call_command("compilemessages", verbosity=0)
    return fresh


def _problems(fresh: Path, kept: Path) -> Iterator[str]:
    for source in sorted(fresh.glob("*/LC_MESSAGES/django.po")):
        locale, compiled = source.parts[-3], source.with_suffix(".mo")
        with source.open("rb") as file:
            for message in read_po(file):
                forms = message.string if isinstance(message.string, tuple | list) else [message.string]
                if message.id and (message.fuzzy or not all(forms)):
                    yield f"{locale}: {message.id!r} needs a translation."
        if _texts_in(compiled) != _texts_in(kept / compiled.relative_to(fresh)):
            yield f"{locale}: The compiled catalogue differs from the source. Run translations."


def _texts_in(compiled: Path) -> set[str]:
    if not compiled.exists():
        return set()
    with compiled.open("rb") as file:
        return {repr((message.context, message.id, message.string)) for message in read_mo(file) if message.id}
