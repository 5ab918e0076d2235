"""What an action on many things did."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from batchjobs.kit.text import counted


class Effect(NamedTuple):
    noun: str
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

    def in_words(self, verb: str) -> str:
        left = [f"Left alone: {counted(number, self.noun)} {why}." for why, number in self.left.items() if number]
        return " ".join([f"{verb} {counted(self.done, self.noun)}.", *left, self.remark]).strip()
