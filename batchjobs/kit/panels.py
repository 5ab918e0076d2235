"""A short list with a title, for the home page and beside an object."""

from collections.abc import Sequence
from typing import NamedTuple

from batchjobs.kit.language import Words


class Line(NamedTuple):
    """One line of a panel. `detail` and `figure` may be safe HTML."""

    title: object
    url: str = ""
    detail: Words = ""
    figure: Words = ""
    # The status decides which sign stands beside the line.
    status: str = ""


class Panel(NamedTuple):
    id: str
    title: Words
    lines: Sequence[Line]
    more: tuple[Words, str] | None = None  # a link's label and address
    needs_someone: bool = False
