from datetime import timedelta

from django.utils.functional import Promise
from django.utils.translation import gettext as _

from batchjobs.kit.language import Words
from batchjobs.kit.text import describe_error, storable

LONGEST_WAIT_SECONDS = 30 * 24 * 3600


class Retry(Exception):
    """Raise it to roll back and be tried again, after so many seconds or else with back-off. No thread waits."""

    def __init__(self, cause: Words = "", *, after: float | timedelta | None = None) -> None:
        seconds = after.total_seconds() if isinstance(after, timedelta) else after
        if not isinstance(cause, str | Promise) or not (seconds is None or 0 <= float(seconds) <= LONGEST_WAIT_SECONDS):
            raise TypeError('Use it as in Retry("The bank is busy", after=30), with a wait of at most 30 days.')
        super().__init__(cause)
        self.after = None if seconds is None else float(seconds)

    @property
    def cause(self) -> str:
        behind = self.__cause__ or self.__context__
        return storable(str(self) or (describe_error(behind) if behind else _("It asked to be tried again later.")))
