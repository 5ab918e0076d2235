"""The chain of runs that led to a request, a job or a run, each starting the next at once."""

from dataclasses import asdict, dataclass, field
from typing import Any

from django.core.exceptions import ValidationError

LONGEST_CHAIN = 1000
_STEPS_KEPT = 20


class Runaway(ValidationError):
    """Work goes on making more work, and will probably never stop."""


@dataclass(frozen=True)
class Lineage:
    depth: int = 0
    # These are the chain's last steps, in words.
    steps: list[str] = field(default_factory=list)

    @classmethod
    def from_stored(cls, stored: dict[str, Any] | None) -> "Lineage":
        return cls(**stored or {})

    def to_store(self) -> dict[str, Any]:
        return asdict(self)

    def followed_by(self, step: str) -> "Lineage":
        return Lineage(self.depth + 1, [*self.steps, step[:100]][-_STEPS_KEPT:])

    def refuse_if_endless(self) -> None:
        if self.depth > LONGEST_CHAIN:
            raise Runaway(
                f"More than {LONGEST_CHAIN:,} runs have each started the next at once: {circle_in(self.steps)}. "
                "Break the circle, or give the next job a later start."
            )


def circle_in(steps: list[str]) -> str:
    """Show the steps since the last one was taken before, or all of them if it was not."""
    earlier = [place for place, step in enumerate(steps[:-1]) if step == steps[-1]]
    return " → ".join(steps[earlier[-1] if earlier else 0 :])
