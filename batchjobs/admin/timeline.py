"""A run's attempts by worker: whether its threads really ran in parallel."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, DurationField, F, Max, Min, Q, Sum
from django.db.models.functions import Coalesce, Now
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from batchjobs.kit import db
from batchjobs.kit.html import look
from batchjobs.kit.text import duration, number
from batchjobs.models import Attempt, Outcome, Run, Status

LEFT, WIDTH, ROW = 170, 830, 22
MOST_BARS = 600
MOST_WORKERS = 64

# This returns the bars of a run's timeline. If `merged_within` is null, each attempt is one bar. Otherwise time is cut
# into spans of that length, and a worker's attempts that start in one span and have the same outcome make one bar.
_BARS = """
SELECT a.server, a.pid, a.outcome, min(a.started_at), max(coalesce(a.ended_at, now())),
       count(*), min(t.caption), min(t.id)
FROM batchjobs_attempt a JOIN batchjobs_taskrun t ON t.id = a.task_id WHERE t.run_id = :run
GROUP BY a.server, a.pid, a.outcome, date_bin(:merged_within::interval, a.started_at, :origin),
         CASE WHEN :merged_within::interval IS NULL THEN a.id END
ORDER BY min(a.started_at)
"""


def lay_out(run: Run) -> dict[str, Any] | None:
    end = Coalesce("ended_at", Now())
    whole = Attempt.objects.filter(task__run=run).aggregate(
        first=Min("started_at"),
        last=Max(end),
        busy=Sum(end - F("started_at"), output_field=DurationField()),
        bars=Count("*"),
        parked=Count("pk", filter=Q(outcome=Outcome.PARKED)),
    )
    if not whole["bars"]:
        return None
    pauses = _pauses(run)

    def since_start(moment: datetime) -> timedelta:
        paused = sum((resumed - stopped for stopped, resumed in pauses if resumed <= moment), timedelta(0))
        return moment - whole["first"] - paused  # type: ignore[no-any-return]

    elapsed = max(since_start(whole["last"]), timedelta(microseconds=1))
    merged_within = elapsed / 150 if whole["bars"] > MOST_BARS else None
    found = db.fetch(_BARS, run=run.pk, merged_within=merged_within, origin=whole["first"])
    rows: dict[str, int] = {}
    bars = []
    for server, pid, outcome, started, ended, count, caption, task_id in found:
        if (row := rows.setdefault(f"{server[:16]} · {pid}", len(rows))) >= MOST_WORKERS:
            continue
        title = (
            caption
            if count == 1
            else ngettext("{count} attempt", "{count} attempts", count).format(count=number(count))
        )
        status = Outcome(outcome).label if outcome else Status.EXECUTING.label
        width = max(WIDTH * ((ended - started) / elapsed), 2)
        style, sign = look(outcome)
        bars.append(
            {
                "x": round(LEFT + WIDTH * (since_start(started) / elapsed), 1),
                "y": row * ROW + 2,
                "width": round(width, 1),
                "style": style,
                "text": f"{sign} {title}"[: int(width / 7)] if width > 14 else "",
                "title": _("{task}: {status}, {duration}").format(
                    task=title, status=status, duration=duration(ended - started)
                ),
                "task_id": task_id,
            }
        )
    bottom = min(len(rows), MOST_WORKERS) * ROW
    return {
        "bars": bars,
        "workers": [(name, row * ROW + 15) for name, row in rows.items() if row < MOST_WORKERS],
        "ticks": [(LEFT + WIDTH * step // 4, duration(elapsed * step / 4)) for step in range(5)],
        "bottom": bottom,
        "elapsed": elapsed,
        "busy": whole["busy"],
        # Beside a wait for a person or for a thread, the figure would say nothing about the work.
        "speed_up": ratio if (ratio := whole["busy"] / elapsed) >= 0.1 and not whole["parked"] else None,
    }


def _pauses(run: Run) -> list[tuple[datetime, datetime]]:
    """The spans from the end of the last attempt before each repair or decision, until that. They are left out."""
    pauses = {}
    for resumed in (
        run.job.events.filter(action__in=["resume", "skip", "approve", "reject"], run_id=run.pk)
        .order_by("pk")
        .values_list("at", flat=True)
    ):
        earlier = Attempt.objects.filter(task__run=run, ended_at__lte=resumed)
        was_working = Attempt.objects.filter(task__run=run, started_at__lt=resumed).exclude(ended_at__lte=resumed)
        if not was_working.exists() and (stopped := earlier.aggregate(last=Max("ended_at"))["last"]):
            pauses[stopped] = resumed
    return list(pauses.items())
