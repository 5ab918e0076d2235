"""Joins staging to the batch engine."""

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
