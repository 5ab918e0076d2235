"""What an action on many things did."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext_lazy

from batchjobs.kit.language import Words
from batchjobs.kit.text import number

ROWS = ngettext_lazy("{count} row", "{count} rows")


class Effect(NamedTuple):
    # What the action works on, as an `ngettext_lazy` with no number and the placeholder `{count}`, such as `ROWS`.
    things: Words
    done: int
    # How many things the action left alone, by reason.
    left: Mapping[str, int]
    # The job or approval that carries on the work, if there is one.
    started: Any = None
    # A sentence about any things that were neither done nor left alone.
    remark: str = ""

    @property
    def is_whole(self) -> bool:
        return bool(self.done) and not any(self.left.values()) and not self.remark

    def in_words(self, said: Words, **values: object) -> str:
        """`said` is the sentence about what was done, made like `things`. `values` fill its other placeholders."""
        # Translators: An example is “Left alone: 3 rows (not in Error).”
        skipped = _("Left alone: {things} ({reason}).")
        left = [
            skipped.format(things=_filled(self.things, count), reason=why) for why, count in self.left.items() if count
        ]
        return " ".join([_filled(said, self.done, **values), *left, self.remark]).strip()


def _filled(forms: Words, count: int, **values: object) -> str:
    # The result of `ngettext_lazy` chooses its form by the positional argument.
    return forms.format(count, count=number(count), **values)
