"""The tasks of a job's definition, and what each runs after."""

from datetime import timedelta

from django.core.validators import MinValueValidator
from django.db import models
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.models.job import CAPTION_LENGTH, BatchJob
from batchjobs.models.server import BatchGroup
from batchjobs.models.states import Condition, Constraint


class TaskSettings(models.Model):
    """What a task run copies from its task."""

    name = models.CharField(_("task"), max_length=200)
    caption = models.CharField(_("caption"), max_length=CAPTION_LENGTH)
    params = models.JSONField(_("parameters"), default=dict, blank=True)
    # Translators: “All dependencies” or “Any dependency” follows.
    constraint = models.CharField(
        pgettext_lazy("column", "needs"), max_length=3, choices=Constraint, default=Constraint.ALL
    )
    ignore_failure = models.BooleanField(
        _("ignore failure"), default=False, help_text=_("An error here does not fail the run.")
    )
    retries = models.PositiveSmallIntegerField(
        _("retries"),
        null=True,
        blank=True,
        help_text=_("More attempts after an error. Empty for the task's own setting."),
    )
    timeout = models.DurationField(
        _("timeout"),
        null=True,
        blank=True,
        validators=[MinValueValidator(timedelta(milliseconds=1))],
        help_text=_("As hh:mm or hh:mm:ss. Empty for the task's own setting."),
    )

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.caption


class BatchTask(TaskSettings):
    job = models.ForeignKey(BatchJob, models.CASCADE, verbose_name=_("job"), related_name="tasks", db_constraint=False)
    group = models.ForeignKey(
        BatchGroup,
        models.PROTECT,
        verbose_name=_("group"),
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        help_text=_("Empty for the job's."),
    )

    class Meta:
        verbose_name = _("task")
        verbose_name_plural = _("tasks")
        ordering = ["id"]


class Dependency(models.Model):
    task = models.ForeignKey(
        BatchTask,
        models.CASCADE,
        verbose_name=_("task"),
        related_name="dependencies",
        db_index=False,
        db_constraint=False,
    )
    depends_on = models.ForeignKey(
        BatchTask, models.CASCADE, related_name="dependants", verbose_name=_("runs after"), db_constraint=False
    )
    condition = models.CharField(_("expected status"), max_length=20, choices=Condition, default=Condition.FINISHED)

    class Meta:
        verbose_name = _("dependency")
        verbose_name_plural = _("dependencies")
        constraints = [models.UniqueConstraint(fields=["task", "depends_on"], name="batchjobs_dependency_once")]

    def __str__(self) -> str:
        # Translators: Both are tasks, and the first runs after the second.
        return gettext("{task} after {other}").format(task=self.task, other=self.depends_on)
