"""Turning an exception that a task raised into the ending of its attempt."""

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.engine.attempts import finish
from batchjobs.engine.attempts.finish import Ending
from batchjobs.engine.attempts.running import HandBack, Park
from batchjobs.kit import db
from batchjobs.kit.language import project_language
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import describe_error, storable, traceback_of
from batchjobs.models import Outcome, Runaway
from batchjobs.tasks.context import Canceled
from batchjobs.tasks.rates import RateReached
from batchjobs.tasks.retry import Retry


@project_language()
def ending_for(error: BaseException) -> Ending:
    if isinstance(error, Canceled):
        return Ending(Outcome.CANCELED, storable(str(error)) or _("The task stopped when it was asked to."))
    if isinstance(error, HandBack):
        return Ending(Outcome.HANDED_BACK, str(error), delay=error.delay)
    if isinstance(error, Park):
        return Ending(Outcome.PARKED, storable(str(error)))
    if isinstance(error, RateReached):
        return Ending(Outcome.HANDED_BACK, str(error), delay=error.seconds)
    if isinstance(error, Retry):
        return Ending(Outcome.POSTPONED, error.cause, traceback=traceback_of(error), delay=error.after)
    if isinstance(error, finish.Superseded):
        return Ending(Outcome.HANDED_BACK)
    message = storable(message_of(error)) if isinstance(error, ValidationError) else describe_error(error)
    error_class = storable(f"{type(error).__module__}.{type(error).__qualname__}")
    outcome = Outcome.CONTENDED if db.is_transient(error) else Outcome.ERROR
    return Ending(outcome, message, error_class, traceback_of(error), is_runaway=isinstance(error, Runaway))
