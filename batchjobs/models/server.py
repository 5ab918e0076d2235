from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from batchjobs.conf import setting
from batchjobs.models.states import Priority

DEFAULT_GROUP = "default"


class BatchGroup(models.Model):
    name = models.CharField(
        max_length=60, unique=True, validators=[RegexValidator(",", "No commas.", inverse_match=True)]
    )
    description = models.CharField(max_length=200, blank=True)
    priority = models.SmallIntegerField(
        choices=Priority, default=Priority.NORMAL, help_text="For jobs that set none of their own."
    )
    limit = models.PositiveIntegerField(
        "concurrency limit",
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="Most tasks executing at once, over all servers. Empty for no limit.",
    )
    paused = models.BooleanField(default=False, help_text="Executing tasks finish, and no more start.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, name: str) -> "BatchGroup":
        """Return the group with this name, and create it if it does not exist."""
        if "\0" in name:
            raise ValidationError("A group's name cannot hold a NUL character.")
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
    name = models.CharField(max_length=100, unique=True)
    # This id tells the current start of the server apart from other starts under the same name.
    instance = models.UUIDField(editable=False)
    host = models.CharField(max_length=255, editable=False)
    pid = models.IntegerField("process id", editable=False)
    threads = models.PositiveSmallIntegerField(editable=False)
    # These are the names of the tasks that the server's code has registered.
    tasks = models.JSONField(default=list, db_default=[], editable=False)
    # This sums up what its code accepts. During a deploy, servers differ in it.
    code = models.CharField(max_length=16, blank=True, db_default="", editable=False)
    max_threads = models.PositiveSmallIntegerField(
        "maximum of threads", null=True, blank=True, help_text="Use fewer threads than the server was started with."
    )
    groups = models.ManyToManyField(BatchGroup, blank=True, help_text="Empty for all groups.")
    draining = models.BooleanField(default=False, help_text="Executing tasks finish, and no more are taken.")
    stopped = models.BooleanField(default=False, editable=False)
    # A newer server has taken this one's name.
    is_replaced = models.BooleanField(default=False, db_default=False, editable=False)
    started_at = models.DateTimeField(db_default=Now(), editable=False)
    last_seen = models.DateTimeField(db_default=Now(), editable=False)

    objects = ServerQuerySet.as_manager()

    class Meta:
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
        default_permissions = ()


class ProjectApp(models.Model):
    """An app with tasks or other batch code, in the project that last migrated this database."""

    label = models.CharField(max_length=100, primary_key=True)

    class Meta:
        default_permissions = ()
