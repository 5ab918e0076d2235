"""A short list with a title, for the home page and beside an object."""

from collections.abc import Sequence
from typing import NamedTuple


class Line(NamedTuple):
    """`detail` and `figure` may be safe HTML."""

    title: object
    url: str = ""
    detail: str = ""
    figure: str = ""
    status: str = ""  # which gives it a sign


class Panel(NamedTuple):
    id: str
    title: str
    lines: Sequence[Line]
    more: tuple[str, str] | None = None  # a link's label and address
    needs_someone: bool = False
