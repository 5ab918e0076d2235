from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.conf import setting
from batchjobs.models.states import Priority

DEFAULT_GROUP = "default"
_STATE_LABELS = {
    # Translators: A batch server is running, and takes work.
    "alive": pgettext_lazy("status", "Alive"),
    # Translators: A batch server finishes its tasks, and takes no new ones.
    "draining": pgettext_lazy("status", "Draining"),
    # Translators: A batch server has not been heard from.
    "missing": pgettext_lazy("status", "Missing"),
    "stopped": pgettext_lazy("status", "Stopped"),
}


class BatchGroup(models.Model):
    name = models.CharField(
        _("name"), max_length=60, unique=True, validators=[RegexValidator(",", _("No commas."), inverse_match=True)]
    )
    description = models.CharField(_("description"), max_length=200, blank=True)
    priority = models.SmallIntegerField(
        _("priority"), choices=Priority, default=Priority.NORMAL, help_text=_("For jobs that set none of their own.")
    )
    limit = models.PositiveIntegerField(
        _("concurrency limit"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_("Most tasks executing at once, over all servers. Empty for no limit."),
    )
    paused = models.BooleanField(
        pgettext_lazy("column", "paused"), default=False, help_text=_("Executing tasks finish, and no more start.")
    )

    class Meta:
        verbose_name = _("batch group")
        verbose_name_plural = _("batch groups")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, name: str) -> "BatchGroup":
        """Return the group with this name, and create it if it does not exist."""
        if "\0" in name:
            raise ValidationError(gettext("A group's name cannot hold a NUL character."))
        if group := cls.objects.filter(name=name).first():
            return group
        cls(name=name).clean_fields()
        return cls.objects.get_or_create(name=name)[0]


class ServerQuerySet(models.QuerySet["BatchServer"]):
    def alive(self) -> "ServerQuerySet":
        return self.filter(stopped=False, last_seen__gt=Now() - timedelta(seconds=setting("LEASE_SECONDS")))

    def serving(self) -> "ServerQuerySet":
        return self.alive().filter(draining=False)


class BatchServer(models.Model):
    name = models.CharField(_("name"), max_length=100, unique=True)
    # This id tells the current start of the server apart from other starts under the same name.
    instance = models.UUIDField(editable=False)
    host = models.CharField(_("host"), max_length=255, editable=False)
    pid = models.IntegerField(_("process id"), editable=False)
    threads = models.PositiveSmallIntegerField(_("threads"), editable=False)
    # These are the names of the tasks that the server's code has registered.
    tasks = models.JSONField(_("tasks"), default=list, db_default=[], editable=False)
    # This sums up what its code accepts. During a deploy, servers differ in it.
    code = models.CharField(max_length=16, blank=True, db_default="", editable=False)
    max_threads = models.PositiveSmallIntegerField(
        _("maximum of threads"),
        null=True,
        blank=True,
        help_text=_("Use fewer threads than the server was started with."),
    )
    groups = models.ManyToManyField(
        BatchGroup, verbose_name=_("groups"), blank=True, help_text=_("Empty for all groups.")
    )
    # Translators: The server finishes its tasks, and takes no new ones.
    draining = models.BooleanField(
        pgettext_lazy("column", "draining"),
        default=False,
        help_text=_("Executing tasks finish, and no more are taken."),
    )
    stopped = models.BooleanField(pgettext_lazy("column", "stopped"), default=False, editable=False)
    # A newer server has taken this one's name.
    is_replaced = models.BooleanField(default=False, db_default=False, editable=False)
    started_at = models.DateTimeField(_("started at"), db_default=Now(), editable=False)
    last_seen = models.DateTimeField(_("last seen"), db_default=Now(), editable=False)

    objects = ServerQuerySet.as_manager()

    class Meta:
        verbose_name = _("batch server")
        verbose_name_plural = _("batch servers")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        if self.stopped:
            return "stopped"
        if timezone.now() - self.last_seen > timedelta(seconds=setting("LEASE_SECONDS")):
            return "missing"
        return "draining" if self.draining else "alive"

    @property
    def state_label(self) -> str:
        return str(_STATE_LABELS[self.state])


class Fate(models.TextChoices):
    CRASHED = "crashed"
    # The worker's own server stopped it, so no task is to blame.
    STOPPED = "stopped"


class Worker(models.Model):
    """A live worker process. Its token names its database connections, so that recovery can end them."""

    server = models.ForeignKey(BatchServer, models.CASCADE, related_name="workers")
    token = models.CharField(max_length=60, unique=True)
    pid = models.IntegerField()
    lease_until = models.DateTimeField()
    fate = models.CharField(max_length=10, choices=Fate, blank=True)

    class Meta:
        # Translators: This is a process that executes tasks.
        verbose_name = _("worker")
        verbose_name_plural = _("workers")
        default_permissions = ()


class ProjectApp(models.Model):
    """An app with tasks or other batch code, in the project that last migrated this database."""

    label = models.CharField(max_length=100, primary_key=True)

    class Meta:
        default_permissions = ()
