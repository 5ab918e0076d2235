"""What a run may wait for that has no known time. Each has whole sentences, so that it can be translated."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple, Self

from django.utils.text import get_text_list
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.language import Words
from batchjobs.kit.text import calendar_date


class Obstacle(NamedTuple):
    # This is for JSON, and is not translated.
    phrase: str
    # What is said of the job that has the obstacle, and of a job that waits for that one.
    of_own: Words
    of_earlier: Words
    values: Mapping[str, object] = {}

    def about(self, **values: object) -> Self:
        return self._replace(values=values)

    def filled_in(self, words: Words, **more: str) -> str:
        return words.format(**{name: _shown(value) for name, value in self.values.items()}, **more)


def _shown(value: object) -> object:
    if isinstance(value, date):
        return calendar_date(value)
    return get_text_list(value) if isinstance(value, list) else value


REQUEST = Obstacle(
    "a request",
    _("It has no estimate, because it waits for a request."),
    _("It has no estimate, because it waits for {job}, which waits for a request."),
)
EVENT = Obstacle(
    "the event {events}",
    _("It has no estimate, because it waits for the event {events}."),
    _("It has no estimate, because it waits for {job}, which waits for the event {events}."),
)
EARLIER_RUN = Obstacle(
    "a run of a job before it for {date}",
    _("It has no estimate, because it waits for a run of a job before it for {date}."),
    _("It has no estimate, because it waits for {job}, which waits for a run of a job before it for {date}."),
)
FAILURE = Obstacle(
    "someone to mend its failed run for {date}",
    _("It has no estimate, because it waits for someone to mend its failed run for {date}."),
    _("It has no estimate, because it waits for {job}, which waits for someone to mend its failed run for {date}."),
)
RELEASE = Obstacle(
    "someone to release it",
    _("It has no estimate, because it waits for someone to release it."),
    _("It has no estimate, because it waits for {job}, which waits for someone to release it."),
)
PAUSE = Obstacle(
    "the paused group “{group}”",
    _("It has no estimate, because it waits for the paused group “{group}”."),
    _("It has no estimate, because it waits for {job}, which waits for the paused group “{group}”."),
)
SIGN_OFF = Obstacle(
    "a person to sign off “{task}”",
    _("It has no estimate, because it waits for a person to sign off “{task}”."),
    _("It has no estimate, because it waits for {job}, which waits for a person to sign off “{task}”."),
)
CALLED_SIGN_OFF = Obstacle(
    "a person to sign off in the job that “{task}” has called",
    _("It has no estimate, because it waits for a person to sign off in the job that “{task}” has called."),
    _(
        "It has no estimate, because it waits for {job}, "
        "which waits for a person to sign off in the job that “{task}” has called."
    ),
)
NO_HISTORY = Obstacle(
    "a first good run of “{task}”, which has no history to go by",
    _("It has no estimate, because it waits for a first good run of “{task}”, which has no history to go by."),
    _(
        "It has no estimate, because it waits for {job}, "
        "which waits for a first good run of “{task}”, which has no history to go by."
    ),
)
