"""The forecast in words. A job that the reader may not see is not described."""

from django.utils.translation import gettext as _

from batchjobs.jobs.forecast.simulation import Work
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import untranslated
from batchjobs.kit.scopes import is_within_reach
from batchjobs.kit.text import moment, quoted


def waits_for(work: Work, by: Actor) -> str:
    """Say why the work has no estimate, or return "" if it has one. This is for JSON, and so always in English."""
    blocker = work.blocker or work
    if not (obstacle := blocker.obstacle):
        return ""
    with untranslated():
        phrase = obstacle.filled_in(obstacle.phrase)
        if blocker is work:
            return phrase
        title = title_of(blocker, by)
    return f"{title}, which waits for {phrase}" if is_within_reach(blocker.job, by) else title


def _why_no_estimate(work: Work, by: Actor) -> str:
    blocker = work.blocker or work
    if not (obstacle := blocker.obstacle):
        return _("It has no estimate.")
    if blocker is work:
        return obstacle.filled_in(obstacle.of_own)
    if is_within_reach(blocker.job, by):
        return obstacle.filled_in(obstacle.of_earlier, job=title_of(blocker, by))
    return _("It has no estimate, because it waits for {job}.").format(job=title_of(blocker, by))


def holder_of(work: Work) -> Work:
    """Return the work that everything else is waiting for."""
    return work.blocker if work.blocker and (work.blocker.is_blocked or work.blocker.is_active) else work.chain[0]


def outlook_in_words(work: Work, by: Actor) -> str:
    zone = work.deadline.tzinfo if work.deadline else None
    if work.expected_end:
        said = [_("It is expected to end at {time}.").format(time=moment(work.expected_end, zone))]
    else:
        said = [_why_no_estimate(work, by)]
    if work.is_at_risk and work.deadline:
        too_late = (
            _("That is too late for its deadline of {time}.")
            if work.expected_end
            else _("What is left no longer fits before its deadline of {time}.")
        )
        said.append(too_late.format(time=moment(work.deadline, zone)))
        said.append(_("The job that holds things up is {job}.").format(job=title_of(holder_of(work), by)))
    return " ".join(said)


def title_of(work: Work, by: Actor) -> str:
    if not is_within_reach(work.job, by):
        return _("job {number}").format(number=work.job.pk)
    return f"{quoted(work.job)} ({work.job.name})" if work.job.name else quoted(work.job)
