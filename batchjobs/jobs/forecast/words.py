"""The forecast in words. A job that the reader may not see is not described."""

from batchjobs.jobs.forecast.simulation import Work
from batchjobs.kit.actors import Actor
from batchjobs.kit.scopes import is_within_reach
from batchjobs.kit.text import moment


def waits_for(work: Work, by: Actor) -> str:
    """Say why the work has no estimate, or return "" if it has one."""
    if work.blocker is None or work.blocker is work:
        return work.obstacle
    if not is_within_reach(work.blocker.job, by):
        return title_of(work.blocker, by)
    return f"{title_of(work.blocker, by)}, which waits for {work.blocker.obstacle}"


def holder_of(work: Work) -> Work:
    """Return the work that everything else is waiting for."""
    return work.blocker if work.blocker and (work.blocker.is_blocked or work.blocker.is_active) else work.chain[0]


def outlook_in_words(work: Work, by: Actor) -> str:
    zone = work.deadline.tzinfo if work.deadline else None
    if work.expected_end:
        said = [f"It is expected to end at {moment(work.expected_end, zone)}."]
    else:
        said = [f"It has no estimate, because it waits for {waits_for(work, by)}."]
    if work.is_at_risk and work.deadline:
        said.append(
            f"That is too late for its deadline of {moment(work.deadline, zone)}."
            if work.expected_end
            else f"What is left no longer fits before its deadline of {moment(work.deadline, zone)}."
        )
        said.append(f"The job that holds things up is {title_of(holder_of(work), by)}.")
    return " ".join(said)


def title_of(work: Work, by: Actor) -> str:
    if not is_within_reach(work.job, by):
        return f"job {work.job.pk}"
    return f"“{work.job}” ({work.job.name})" if work.job.name else f"“{work.job}”"
