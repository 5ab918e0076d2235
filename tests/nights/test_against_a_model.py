"""Random webs of jobs live through outages, failures, repairs and a clock change, beside a simple model."""

import random
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from batchjobs.api import After, control_job
from batchjobs.jobs.names import find
from batchjobs.models import Run
from batchjobs.monitoring.verify import broken_guarantees
from tests.builders import command
from tests.nights.jobs import job

DAY, NIGHTS = timedelta(days=1), 6
# The clocks change in the third night of each.
SPRING, AUTUMN = date(2026, 3, 26), date(2026, 10, 22)
# 02:30 does not exist in spring, and comes twice in autumn.
TIMES = ("0 22", "30 23", "0 0", "30 2", "0 4")


def noon(day):
    return datetime(day.year, day.month, day.day, 12, tzinfo=ZoneInfo("Europe/Berlin"))


def make_web(chance):
    """Return the jobs that each job follows, in an order in which every job comes after those."""
    web = {}
    for number in range(chance.randint(2, 3)):
        options = {"missed": chance.choice(["each", "collapse"]), "on_error": chance.choice(["hold", "continue"])}
        job(name := f"root-{number}", f"{chance.choice(TIMES)} * * *", **options)
        web[name] = []
    for number in range(chance.randint(2, 3)):
        sources = chance.sample(sorted(web), chance.randint(1, 2))
        job(name := f"follower-{number}", triggers=[After(*sources)], on_error=chance.choice(["hold", "continue"]))
        web[name] = sorted(sources)
    return web


def done(name):
    runs = find(name).runs.filter(status="ended").order_by("ended_at")
    return [(run.date, run.tasks.get(replaced=False).result["inputs"]) for run in runs]


def check(web):
    """The model: a job does a date at most once, from that date's inputs, and as soon as it has them all."""
    ended = {name: done(name) for name in web}
    dates = {name: [day for day, _ in runs] for name, runs in ended.items()}
    for name, sources in web.items():
        assert len(dates[name]) == len(set(dates[name])), name
        assert ended[name] == [(day, [f"{source} {day.day}" for source in sources]) for day in dates[name]], name
        if sources:
            ready = set.intersection(*(set(dates[source]) for source in sources))
            failed = set(find(name).runs.filter(needs_someone=True).values_list("date", flat=True))
            held = set(find(name).requests.filter(is_pending=True).values_list("date", flat=True))
            assert not held or (find(name).on_error == "hold" and min(held) > min(failed)), name
            assert set(dates[name]) | failed | held == ready, name
    assert not broken_guarantees()
    return dates


def repair(run, chance, broken, clock):
    broken.discard((run.job.name, run.date))
    control_job(chance.choice(["resume", "run"]), run.job, date=run.date)
    clock.serve()


@pytest.mark.parametrize("first", [SPRING, AUTUMN])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow(once=True)) for seed in range(1, 12))])
def test_each_date_is_done_once_from_its_own_inputs(clock, settings, broken, first, seed):
    settings.TIME_ZONE, settings.BATCHJOBS = "Europe/Berlin", settings.BATCHJOBS | {"DAY_STARTS": "06:00"}
    clock.set(noon(first))
    chance, nights = random.Random(f"{first} {seed}"), [first + DAY * number for number in range(NIGHTS)]
    web = make_web(chance)
    broken.update((name, night) for name in web for night in nights if chance.random() < 0.12)
    open_failures = Run.objects.filter(needs_someone=True).order_by("date", "pk")
    for night in nights:
        if chance.random() < 0.3:
            clock.set(noon(night + DAY))
            continue
        clock.serve_until(noon(night + DAY))
        if chance.random() < 0.5 and (failed := open_failures.first()):
            repair(failed, chance, broken, clock)
        check(web)
    for name in (name for name, sources in web.items() if not sources):
        clock.serve()
        while failed := open_failures.first():
            repair(failed, chance, broken, clock)
        command("batch_run", name, "--from", nights[0], "--to", nights[-1])
    clock.serve()
    while failed := open_failures.first():
        repair(failed, chance, broken, clock)
    assert {name: sorted(dates) for name, dates in check(web).items()} == dict.fromkeys(web, nights)
