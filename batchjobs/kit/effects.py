"""What an action on many things did."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from batchjobs.kit.text import counted


class Effect(NamedTuple):
    noun: str
    done: int
    left: Mapping[str, int]  # how many it left alone, by the reason
    started: Any = None  # what goes on with the work, if anything does
    remark: str = ""  # about any that were neither done nor left alone

    @property
    def is_whole(self) -> bool:
        return bool(self.done) and not any(self.left.values()) and not self.remark

    def in_words(self, verb: str) -> str:
        left = [f"Left alone: {counted(number, self.noun)} {why}." for why, number in self.left.items() if number]
        return " ".join([f"{verb} {counted(self.done, self.noun)}.", *left, self.remark]).strip()
