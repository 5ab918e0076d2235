"""What a task leaves behind: its log, its files and its progress."""

from django.db import models
from django.db.models.functions import Now
from django.utils.translation import pgettext_lazy

from batchjobs.models.run import TaskRun


class LogLine(models.Model):
    """A line of a task's log. Like Progress, it is written over the second connection, to survive a rollback."""

    run_id = models.BigIntegerField()
    task = models.ForeignKey(TaskRun, models.DO_NOTHING, related_name="log", db_constraint=False)
    attempt = models.PositiveIntegerField()
    at = models.DateTimeField(db_default=Now())
    text = models.TextField()
    # The line is output from beyond the beginning that is kept, so later output may take its place.
    is_tail = models.BooleanField(db_default=False)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["run_id", "id"], name="batchjobs_log_of_run")]


class RunFile(models.Model):
    NAME_LENGTH = 200

    run_id = models.BigIntegerField(db_index=True)
    task = models.ForeignKey(TaskRun, models.DO_NOTHING, related_name="files", db_constraint=False, db_index=False)
    name = models.CharField(max_length=NAME_LENGTH)
    size = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="batchjobs_file_once")]

    @classmethod
    def of_run(cls, run_id: int) -> "models.QuerySet[RunFile]":
        """Return the run's files, including those of tasks that a repair has replaced."""
        return cls.objects.filter(run_id=run_id).defer("data").order_by("pk")

    @classmethod
    def current(cls, run_id: int) -> "models.QuerySet[RunFile]":
        return cls.of_run(run_id).filter(task__replaced=False)


class SentFile(models.Model):
    """How far a file has come on its way to one destination. See jobs/sending/."""

    class State(models.TextChoices):
        # It lies under a hidden name in the destination's folder.
        PREPARED = "prepared", pgettext_lazy("status", "On its way")
        # It has been, or is about to be, handed to a storage.
        SENDING = "sending", pgettext_lazy("status", "On its way")
        # Translators: It is not known whether a file has arrived.
        IN_DOUBT = "in_doubt", pgettext_lazy("status", "In doubt")
        AGAIN = "again", pgettext_lazy("status", "To be sent again")
        DELIVERED = "delivered", pgettext_lazy("status", "Delivered")

    # This is the run that sends it, which may follow the one that made it.
    run_id = models.BigIntegerField(db_index=True)
    file = models.ForeignKey(RunFile, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    name = models.CharField(max_length=RunFile.NAME_LENGTH)
    destination = models.CharField(max_length=100)
    # Its path or name there, and that of its hidden folder.
    place = models.TextField()
    scratch = models.TextField(blank=True)
    state = models.CharField(max_length=10, choices=State)
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["file", "destination"], name="batchjobs_file_sent_once")]


class Progress(models.Model):
    task = models.OneToOneField(TaskRun, models.DO_NOTHING, primary_key=True, db_constraint=False)
    done = models.BigIntegerField()
    total = models.BigIntegerField(null=True)

    class Meta:
        default_permissions = ()
