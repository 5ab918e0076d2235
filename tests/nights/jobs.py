from datetime import date

from batchjobs.api import Alerts, Recurrence
from batchjobs.jobs.names import find
from batchjobs.models import Alert
from tests.month_end.jobs import named


def march(day):
    """March 2026 begins on a Sunday."""
    return date(2026, 3, day)


def job(name, cron=None, *, missed="collapse", **attributes):
    if cron:
        attributes["recurrence"] = Recurrence(cron=cron, missed=missed)
    if "owner" in attributes:
        attributes["alerts"] = Alerts(error=True)
    return named(name, "shop.dated", {"text": name}, **attributes)


def days(name, status="ended"):
    """The days of the month that the job's runs were for, in the order in which they opened."""
    return [run.date.day for run in find(name).runs.filter(status=status).order_by("pk")]


def inputs(name):
    return [run.tasks.get(replaced=False).result["inputs"] for run in find(name).runs.order_by("pk")]


def alerts():
    return list(Alert.objects.order_by("pk").values_list("subject", flat=True))
