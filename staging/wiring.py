"""Joins staging to the batch engine."""

from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate

from batchjobs import roles
from batchjobs.engine import hooks
from staging import reports, verify
from staging.kinds import kinds
from staging.posting import backlog, lanes, notices, suspects


def join_engine() -> None:
    hooks.run_finishing.connect(backlog.on_run_finishing)
    hooks.worker_lost.connect(suspects.on_worker_lost)
    hooks.sources[:] = [lanes.Arrivals(kind) for kind in kinds.values() if kind.posts_on_arrival]
    hooks.duties[:] = [notices.alert_subscribers, lambda last_pass: suspects.forget_old()]
    hooks.verifiers[:] = [verify.broken_guarantees]
    hooks.measures[:] = [reports.measures]
    post_migrate.connect(_grant_kinds)


def _grant_kinds(sender: AppConfig, using: str, **kwargs: Any) -> None:
    """Finance may stage and mend the rows of every kind, unless the kind's app says otherwise."""
    names = [kind.model._meta.model_name for kind in kinds.values() if kind.model._meta.app_label == sender.label]
    if using == "default" and names and not hasattr(sender, "batch_roles"):
        finance = [f"{action}_{name}" for action in ("view", "add", "change") for name in names]
        roles.grant(sender, {roles.FINANCE: finance}, names, **kwargs)
