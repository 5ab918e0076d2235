"""What a run passes on to the work that it causes: its date, who asked for it, and the chain that led to it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit.text import number

LONGEST_CHAIN = 1000
_STEPS_KEPT = 20


class Runaway(ValidationError):
    """Work goes on making more work, and will probably never stop."""


@dataclass(frozen=True)
class Lineage:
    # The number of runs that have each started the next at once.
    depth: int = 0
    # These are the chain's last steps, in words.
    steps: list[str] = field(default_factory=list)
    # The name and the user id of whoever asked for the first run of the chain, if anyone did.
    requester: str = ""
    requester_id: str = ""
    # The ids of all the users who count as having requested the work.
    people: list[str] = field(default_factory=list)
    # The causing run's business date, and the occurrence that it comes from if there is one, both in ISO form.
    date: str = ""
    occurrence: str = ""
    is_dated: bool = False
    is_backfill: bool = False

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any] | None) -> "Lineage":
        return cls(**stored or {})

    def to_store(self) -> dict[str, Any]:
        return asdict(self)

    def followed_by(self, step: str) -> "Lineage":
        return replace(self, depth=self.depth + 1, steps=[*self.steps, step[:100]][-_STEPS_KEPT:])

    def after_a_pause(self) -> "Lineage":
        """Work that starts later, or when something else asks for it, is no link of a runaway chain."""
        return replace(self, depth=0, steps=[])

    def refuse_if_endless(self) -> None:
        if self.depth > LONGEST_CHAIN:
            message = _(
                "More than {limit} runs have each started the next at once: {steps}. "
                "Break the circle, or give the next job a later start."
            )
            raise Runaway(message.format(limit=number(LONGEST_CHAIN), steps=circle_in(self.steps)))


def circle_in(steps: list[str]) -> str:
    """Show the steps since the last one was taken before, or all of them if it was not."""
    earlier = [place for place, step in enumerate(steps[:-1]) if step == steps[-1]]
    return " → ".join(steps[earlier[-1] if earlier else 0 :])
