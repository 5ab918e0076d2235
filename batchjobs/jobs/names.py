"""Finding a job by its name or id, and keeping names unique."""

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from batchjobs.kit import db
from batchjobs.kit.text import storable
from batchjobs.models import BatchJob, validate_name
from batchjobs.tasks.named import NamedJob, named_jobs

JobRef = BatchJob | NamedJob | int | str


def find(job: JobRef) -> BatchJob:
    """Read the job afresh from the database, or raise ValidationError if there is no such job."""
    text = storable(str(job.pk if isinstance(job, BatchJob) else job), 200)
    is_id = text.isascii() and text.isdigit()
    if not (found := BatchJob.objects.filter(pk=text).first() if is_id else BatchJob.with_name(text)):
        if text in named_jobs:
            raise ValidationError(_("There is no job {job}. It is in the code: run batch_sync.").format(job=text))
        raise ValidationError(_("There is no job {job}.").format(job=text))
    return found


def check_free(name: str, job_id: int | None, *, from_code: bool = False) -> None:
    """Refuse a name that is invalid or taken. Call this in the transaction that gives a job the name."""
    validate_name(name)
    if name in named_jobs and not from_code:
        raise ValidationError(_("The name {name} belongs to a job in the code.").format(name=name))
    # One lock serves all names, since PostgreSQL has no room for a lock on each of thousands.
    db.lock("batchjobs names")
    if (other := BatchJob.with_name(name)) and other.pk != job_id:
        raise ValidationError(_("Job {id} has the name {name} already.").format(id=other.pk, name=name))
