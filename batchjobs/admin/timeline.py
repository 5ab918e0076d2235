"""A run's attempts by worker: whether its threads really ran in parallel."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, DurationField, F, Max, Min, Sum
from django.db.models.functions import Coalesce, Now

from batchjobs import db
from batchjobs.models import Attempt, Run
from batchjobs.states import Outcome
from batchjobs.templatetags.batchjobs import look
from batchjobs.text import counted, duration

LEFT, WIDTH, ROW = 170, 830, 22
MOST_BARS = 600
MOST_WORKERS = 64

# Too many to draw one by one: those of a worker that start within a few pixels make one bar.
_MERGED = """
SELECT a.server, a.pid, a.outcome, min(a.started_at), max(coalesce(a.ended_at, now())),
       count(*), min(t.caption), min(t.id)
FROM batchjobs_attempt a JOIN batchjobs_taskrun t ON t.id = a.task_id WHERE t.run_id = %s
GROUP BY a.server, a.pid, a.outcome, {} ORDER BY 4
"""


def lay_out(run: Run) -> dict[str, Any] | None:
    end = Coalesce("ended_at", Now())
    whole = Attempt.objects.filter(task__run=run).aggregate(
        first=Min("started_at"),
        last=Max(end),
        busy=Sum(end - F("started_at"), output_field=DurationField()),
        bars=Count("*"),
    )
    if not whole["bars"]:
        return None
    elapsed = max(whole["last"] - whole["first"], timedelta(microseconds=1))
    if whole["bars"] > MOST_BARS:
        found = db.fetch(_MERGED.format("date_bin(%s, a.started_at, %s)"), [run.pk, elapsed / 150, whole["first"]])
    else:
        found = db.fetch(_MERGED.format("a.id"), [run.pk])
    rows: dict[str, int] = {}
    bars = []
    for server, pid, outcome, started, ended, number, caption, task_id in found:
        if (row := rows.setdefault(f"{server[:16]} · {pid}", len(rows))) >= MOST_WORKERS:
            continue
        title = caption if number == 1 else counted(number, "attempt")
        width = max(WIDTH * ((ended - started) / elapsed), 2)
        style, sign = look(outcome)
        bars.append(
            {
                "x": round(LEFT + WIDTH * ((started - whole["first"]) / elapsed), 1),
                "y": row * ROW + 2,
                "width": round(width, 1),
                "style": style,
                "text": f"{sign} {title}"[: int(width / 7)] if width > 14 else "",
                "title": f"{title}: {Outcome(outcome).label if outcome else 'Executing'}, {duration(ended - started)}",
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
        "speed_up": whole["busy"] / elapsed,
    }
