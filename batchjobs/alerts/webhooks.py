"""Saving webhooks, each in the transaction of the event that it reports. `outbox` sends them later."""

import json
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID, uuid5

from django.conf import settings
from django.utils.translation import pgettext

from batchjobs.conf import setting
from batchjobs.kit import db
from batchjobs.kit.text import number, storable
from batchjobs.models import BatchJob, Delivery, Run, RunFile, RunRequest

OWN_EVENTS = ("run.ended", "run.error", "run.canceled", "alert")
# Other apps add their events here. Each event that they add is about one client.
EVENTS = [*OWN_EVENTS]
MOST_TASKS, MOST_RESULT_BYTES = 100, 10_000
# Standard Webhooks asks for bodies of about 20 kB at most. This leaves room for the envelope.
MOST_DATA_BYTES = 19_500
_IDS = UUID("0b0e6f0e-5d0c-4a53-9d3e-6a2f1c7b8e41")
# Lists a run's tasks: failed tasks first, and then the job's own before run-time tasks. A result that is too large is
# returned as null, and the last column tells that apart from a task that has no result.
_TASKS = """
SELECT caption, status, reason,
    CASE WHEN octet_length(result::text) <= :most_result_bytes THEN result END,
    result IS NOT NULL
FROM batchjobs_taskrun WHERE run_id = :run_id AND NOT replaced
ORDER BY status <> 'error', parent_id IS NOT NULL, id LIMIT :most_tasks
"""


@dataclass(frozen=True)
class Receiver:
    """An entry of BATCHJOBS["WEBHOOKS"]. A chat room's address is as secret as a key."""

    name: str
    url: str = field(repr=False)
    events: Iterable[str]
    # During a rotation this is a list of the old secret and the new.
    secret: str | Sequence[str] = field(default="", repr=False)
    format: str = "json"
    client: str = ""
    jobs: Iterable[str] | None = None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def keys(self) -> list[bytes]:
        secrets = [self.secret] if isinstance(self.secret, str) else self.secret
        encoded = [secret.removeprefix("whsec_") for secret in secrets if secret]
        return [b64decode(text + "=" * (-len(text) % 4), validate=True) for text in encoded]

    @property
    def seconds_between(self) -> float:
        """Slack takes one message a second."""
        return 1 if self.format == "slack" else 0

    def hears_of(self, job_name: str) -> bool:
        return self.jobs is None or job_name in self.jobs


OPTIONS = [option.name for option in fields(Receiver)][1:]


class _Hidden(str):
    def __repr__(self) -> str:
        return "'********'"


def hide_addresses() -> None:
    """Keep the addresses of the receivers and of the heartbeat out of Django's error reports.

    Those reports list the settings. They hide the value of a key named secret, but not of a key named url.
    """
    for options in setting("WEBHOOKS").values():
        if isinstance(options, dict) and isinstance(options.get("url"), str):
            options["url"] = _Hidden(options["url"])
    if isinstance(address := setting("HEARTBEAT_URL"), str) and address:
        settings.BATCHJOBS["HEARTBEAT_URL"] = _Hidden(address)


def receivers() -> dict[str, Receiver]:
    return {name: Receiver(name, **options) for name, options in setting("WEBHOOKS").items()}


def listening_to(event: str) -> Iterator[Receiver]:
    return (receiver for receiver in receivers().values() if event in receiver.events)


def save(
    to: Iterable[Receiver], event: str, text: str, data: Mapping[str, Any], *, about: str, only_once: bool = False
) -> list[Delivery]:
    """Save a webhook for each receiver.

    `about` names what is reported, in words that would be the same if it happened again after a restore of the
    database. The webhook's id is made from it. With `only_once`, a receiver that has had this webhook is skipped.
    """
    fields = {"type": event, "key": about if only_once else "", "text": storable(text), "data": data}
    made = [Delivery(receiver=one.name, message_id=uuid5(_IDS, f"{one.name} {event} {about}"), **fields) for one in to]
    return Delivery.objects.bulk_create(made, ignore_conflicts=only_once)


def size_of(data: object) -> int:
    return len(json.dumps(data))


def run_finished(job: BatchJob, run: Run, subject: str) -> None:
    event = f"run.{run.status}"
    if not (to := [receiver for receiver in listening_to(event) if receiver.hears_of(job.name)]):
        return
    rows = db.query(_TASKS, most_result_bytes=MOST_RESULT_BYTES, run_id=run.pk, most_tasks=MOST_TASKS)
    tasks = []
    for caption, status, reason, result, has_result in rows:
        task = {"caption": caption, "status": status, "reason": reason, "result": db.from_json(result)}
        if has_result and result is None:
            task["result_left_out"] = True
        tasks.append(task)
    data = {
        "job": {"id": job.pk, "name": job.name, "caption": job.caption},
        "run": run.pk,
        "request": RunRequest.objects.filter(run_id=run.pk).values_list("pk", flat=True).first(),
        "date": run.date.isoformat(),
        "status": run.status,
        "counts": run.counts,
        "tasks": tasks,
        "files": list(RunFile.current(run.pk).values_list("name", flat=True)[:MOST_TASKS]),
    }
    reasons = [f"{task['caption']}: {task['reason']}" for task in tasks if task["status"] == "error"]
    _cut_down(data)
    save(to, event, "\n".join([subject, *reasons[:10], *lines_of_counts(run)]), data, about=run.name_of_ending())


def lines_of_counts(run: Run) -> list[str]:
    return [": ".join([pgettext("count", name), number(count)]) for name, count in run.counts.items()]


def _cut_down(data: dict[str, Any]) -> None:
    """Make a run's data fit by leaving out results, the largest first, and then the last files and tasks."""
    for task in sorted(data["tasks"], key=lambda task: -size_of(task["result"])):
        if size_of(data) <= MOST_DATA_BYTES:
            return
        if task["result"] is not None:
            task |= {"result": None, "result_left_out": True}
    while size_of(data) > MOST_DATA_BYTES and (data["tasks"] or data["files"]):
        longer = max(("tasks", "files"), key=lambda name: size_of(data[name]))
        data[longer].pop()
        data["is_cut_short"] = True


def alert_raised(key: str, subject: str, details: Mapping[str, Any], *, except_for: str) -> None:
    """Save an alert's webhooks. Each receiver gets one for the event, however many users were alerted."""
    job, message = details.get("job"), details.get("message", "")
    data = {
        "kind": details["kind"],
        "subject": subject,
        "message": storable(message),
        "job": job and {"id": job.pk, "name": job.name, "caption": job.caption},
        "run": details.get("run_id"),
    }
    to = [one for one in listening_to("alert") if one.name != except_for and (not job or one.hears_of(job.name))]
    save(to, "alert", f"{subject}\n{message}".strip(), data, about=key, only_once=True)
