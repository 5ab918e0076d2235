"""What a person says about a file, when the task that sent it cannot know whether it has arrived."""

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.jobs.controlling import controls, repairs
from batchjobs.kit import db
from batchjobs.kit.actors import Actor
from batchjobs.kit.language import project_language
from batchjobs.models import Run, SentFile


def in_doubt(run_id: int) -> SentFile | None:
    """A task stops at the first such file."""
    return SentFile.objects.filter(run_id=run_id, state=SentFile.State.IN_DOUBT).order_by("pk").first()


@db.operation
def answer(run_id: int, sent_id: int, comment: str, *, has_arrived: bool, by: Actor) -> None:
    """Record what the receiver has said about a file, and resume the run."""
    job = controls.lock_if_permitted(Run.objects.values_list("job", flat=True).get(pk=run_id), by, to_run=True)
    doubted = SentFile.objects.filter(pk=sent_id, run_id=run_id, state=SentFile.State.IN_DOUBT)
    if not (sent := doubted.first()):
        raise ValidationError(_("That file is no longer in doubt."))
    comment = repairs.checked_comment(comment, _("Say in a comment how you know, in at most {most} characters."))
    with project_language():
        words = _("“{file}” for {destination}: {comment}")
    detail = words.format(file=sent.name, destination=sent.destination, comment=comment)
    job.record("arrived" if has_arrived else "resend", by=by, run_id=run_id, detail=detail)
    doubted.update(state=SentFile.State.DELIVERED if has_arrived else SentFile.State.AGAIN, at=db.now())
    repairs.resume(run_id, by=by)
