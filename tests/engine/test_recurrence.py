from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from batchjobs.api import Recurrence
from batchjobs.scheduling.recurrence import Period, WorkCalendar

BERLIN = ZoneInfo("Europe/Berlin")
BAVARIA = WorkCalendar(name="Bavaria", country="DE", subdivision="BY")
ZONES = st.sampled_from(["UTC", "Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"])
STARTS = st.datetimes(datetime(2024, 1, 1), datetime(2028, 1, 1)).map(lambda d: d.replace(microsecond=0, tzinfo=UTC))


def berlin(*start, n=3, **rule):
    found = Recurrence(start=datetime(*start, tzinfo=BERLIN), time_zone="Europe/Berlin", **rule).preview(n)
    return [f"{moment:%m-%d %H:%M%z}"[:-2] for moment in found]


@pytest.mark.parametrize("rule", [{"unit": "day"}, {"cron": "0 6 * * *"}])
def test_daily_at_six_stays_at_six_in_winter(rule):
    assert berlin(2026, 10, 24, 6, **rule) == ["10-24 06:00+02", "10-25 06:00+01", "10-26 06:00+01"]


@pytest.mark.parametrize("rule", [{"unit": "day"}, {"cron": "30 2 * * *"}])
def test_a_skipped_time_runs_after_the_gap_and_a_repeated_one_the_first_time(rule):
    assert berlin(2026, 3, 28, 2, 30, **rule) == ["03-28 02:30+01", "03-29 03:00+02", "03-30 02:30+02"]
    assert berlin(2026, 10, 24, 2, 30, **rule) == ["10-24 02:30+02", "10-25 02:30+02", "10-26 02:30+01"]


def test_hours_step_in_utc_through_the_repeated_hour():
    assert berlin(2026, 10, 25, 1, 30, unit="hour") == ["10-25 01:30+02", "10-25 02:30+02", "10-25 02:30+01"]


@pytest.mark.parametrize(
    ("start", "rule", "days"),
    [
        ((2026, 1, 31), {"unit": "month"}, "01-31 02-28 03-31 04-30"),
        ((2024, 2, 29), {"unit": "year"}, "02-29 02-28 02-28 02-28 02-29"),
        ((2026, 3, 4), {"unit": "week", "every": 2, "weekdays": ["mon", "Friday"]}, "03-06 03-16 03-20 03-30"),
        ((2026, 3, 6), {"unit": "day", "weekdays": range(5)}, "03-06 03-09 03-10"),
        ((2026, 1, 1), {"unit": "month", "nth": 2, "weekdays": ["tue"]}, "01-13 02-10 03-10"),
        ((2026, 1, 1), {"unit": "month", "nth": -1, "weekdays": ["fri"]}, "01-30 02-27 03-27"),
        ((2026, 1, 1), {"unit": "month", "working_day": 3, "calendar": BAVARIA}, "01-07 02-04 03-04 04-07"),
        ((2026, 5, 1), {"unit": "month", "working_day": -1, "calendar": BAVARIA}, "05-29 06-30"),
        ((2026, 4, 1), {"unit": "month", "on_holiday": "next", "calendar": BAVARIA}, "04-01 05-04 06-01"),
        ((2026, 4, 1), {"unit": "month", "on_holiday": "previous", "calendar": BAVARIA}, "04-01 04-30 06-01"),
        ((2026, 4, 2), {"unit": "day", "on_holiday": "next", "calendar": BAVARIA}, "04-02 04-07 04-08"),
        ((2026, 4, 2), {"cron": "0 0 * * *", "on_holiday": "skip", "calendar": BAVARIA}, "04-02 04-07 04-08"),
    ],
)
def test_days(start, rule, days):
    assert [moment[:5] for moment in berlin(*start, n=len(days.split()), **rule)] == days.split()


def test_it_ends_after_a_count_or_on_an_inclusive_date():
    assert len(berlin(2026, 1, 1, n=9, unit="day", count=2)) == 2
    assert len(berlin(2026, 1, 1, n=9, unit="day", until=datetime(2026, 1, 4, tzinfo=BERLIN))) == 4


@pytest.mark.parametrize(
    ("rule", "named"),
    [
        ({"unit": "hour", "every": 0}, "Every"),
        ({"unit": "fortnight"}, "fortnight"),
        ({"cron": "0 0 30 2 *"}, "never fires"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"unit": "day", "cron": "* * * * *"}, "either"),
        ({"unit": "day", "every": 7, "weekdays": ["tue"]}, "never fires"),
        ({"unit": "hour", "every": 168, "weekdays": ["tue"]}, "never fires"),
        ({"unit": "month", "working_day": 28, "calendar": BAVARIA}, "never fires"),
        ({"unit": "day", "until": datetime(2025, 1, 1, tzinfo=UTC)}, "never fires"),
        ({"unit": "day", "time_zone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"unit": "day", "count": 0}, "count"),
    ],
)
def test_a_rule_that_is_wrong_or_never_fires_is_refused(rule, named):
    with pytest.raises(ValidationError, match=named):
        Recurrence(start=datetime(2026, 1, 5, tzinfo=UTC), **rule).preview(1)


def test_it_is_described_in_plain_words():
    start = datetime(2026, 1, 1, 6, tzinfo=BERLIN)
    rule = Recurrence(unit="month", working_day=3, calendar=BAVARIA, start=start, time_zone="Europe/Berlin", count=12)
    assert rule.describe() == (
        "Every month on the third working day at 06:00 (Europe/Berlin), by the calendar “Bavaria”, for 12 runs."
    )


@given(STARTS, ZONES, st.sampled_from(["day", "week", "month", "year"]), st.integers(1, 5))
def test_calendar_steps_keep_the_wall_clock_and_the_day(start, zone, unit, every):
    wall = start.astimezone(ZoneInfo(zone))
    for index, moment in enumerate(Recurrence(unit=unit, every=every, start=start, time_zone=zone).preview(60)):
        if unit in ("day", "week"):
            day = wall.date() + timedelta(days=index * every * (7 if unit == "week" else 1))
        else:
            year, month = divmod(wall.year * 12 + wall.month - 1 + index * every * (12 if unit == "year" else 1), 12)
            day = date(year, month + 1, min(wall.day, monthrange(year, month + 1)[1]))
        wanted = datetime.combine(day, wall.time())
        if moment.replace(tzinfo=None) != wanted:  # then the clock must have just jumped over it
            before = (moment.astimezone(UTC) - timedelta(seconds=1)).astimezone(ZoneInfo(zone))
            assert before.replace(tzinfo=None) < wanted < moment.replace(tzinfo=None)


@given(STARTS, ZONES, st.sampled_from(["minute", "hour", "day", "month", "30 2 * * *", "*/20 0-3 * * 0"]), st.data())
def test_the_next_occurrence_is_strictly_later_and_the_same_from_wherever_it_is_asked(start, zone, pattern, data):
    rule = Recurrence(**{"cron" if " " in pattern else "unit": pattern}, start=start, time_zone=zone)
    moments = [moment.astimezone(UTC) for moment in rule.preview(400)]
    assert all(earlier < later for earlier, later in pairwise(moments))
    earlier, later = data.draw(st.sampled_from(list(pairwise(moments))))
    between = earlier + (later - earlier) * data.draw(st.sampled_from([0, 0.02, 0.5, 0.99]))
    assert next(rule.after(between)) == later
    assert rule.latest(moments[0], between) == earlier


@pytest.mark.parametrize(
    ("hour", "day", "opens"), [(23, 2, (2, 23)), (3, 3, (3, 3)), (6, 3, (3, 22)), (12, 7, (9, 22))]
)
def test_an_active_period_may_cross_midnight(hour, day, opens):
    nights = Period(time(22), time(6), "Europe/Berlin", range(5))
    assert nights.next_open(datetime(2026, 3, day, hour, tzinfo=BERLIN)) == datetime(2026, 3, *opens, tzinfo=BERLIN)


@pytest.mark.parametrize(
    ("day", "expected"),
    [((3, 29), ["29 03:00 CEST", "30 02:00 CEST"]), ((10, 25), ["25 02:00 CEST", "25 02:30 CEST", "26 02:00 CET"])],
)
def test_a_cron_step_within_a_named_hour_follows_the_wall_clock(day, expected):
    start = datetime(2026, *day, tzinfo=ZoneInfo("Europe/Berlin"))
    rule = Recurrence(cron="*/30 2 * * *", start=start, time_zone="Europe/Berlin")
    assert [f"{moment:%d %H:%M %Z}" for moment in rule.preview(len(expected))] == expected
