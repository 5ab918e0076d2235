import pytest

from batchjobs.jobs.names import find
from batchjobs.testing import sync_jobs
from tests.builders import command


@pytest.fixture
def convert(db, tmp_path, code):
    def saved(text):
        (path := tmp_path / "crontab").write_text(text)
        exec(printed := command("batch_crontab", path), {"__name__": "converted"})
        sync_jobs()
        return printed, [find(name) for name in code]

    return saved


@pytest.mark.parametrize(
    ("line", "task", "params"),
    [
        ("flock -n /tmp/s.lock manage.py clearsessions", "command", {"arguments": ["clearsessions"]}),
        (
            "cd /srv/erp && .venv/bin/python manage.py remind --days 3 >> /var/log/remind.log 2>&1  # daily",
            "command",
            {"arguments": ["remind", "--days", "3"], "cwd": "/srv/erp"},
        ),
        (
            "/usr/bin/flock -w 5 /tmp/l -c 'A=1 /opt/sync.sh \"a b\"' &>/dev/null",
            "program",
            {"arguments": ["/opt/sync.sh", "a b"], "env": {"A": "1"}},
        ),
        ("root timeout 5m /opt/job.sh 2", "program", {"arguments": ["/opt/job.sh", "2"]}),
        (
            "pg_dump erp > /backup/erp.sql 2>/dev/null",
            "program",
            {"arguments": ["/bin/sh", "-c", "pg_dump erp > /backup/erp.sql 2>/dev/null"]},
        ),
        (
            "tar cf /b/$(date +\\%F).tar /srv | logger",
            "program",
            {"arguments": ["/bin/sh", "-c", "tar cf /b/$(date +%F).tar /srv | logger"]},
        ),
        ("find /tmp -name '*.part' -delete", "program", {"arguments": ["find", "/tmp", "-name", "*.part", "-delete"]}),
    ],
)
def test_a_line_becomes_a_job_that_does_the_same(convert, line, task, params):
    _, [job] = convert(f"30 2 * * *  {line}\n")
    assert (job.tasks.get().name, job.tasks.get().params) == (f"batchjobs.{task}", params)


def test_variables_apply_to_the_lines_after_them_and_a_shared_lock_is_a_serial_key(convert):
    text = "MAILTO=ops@example.com\r\n@daily flock /tmp/l import\r\nCRON_TZ=Europe/Berlin\n"
    text += 'LANG = "de_DE"\n0 1 * * mon flock /tmp/l import\n'
    _, jobs = convert(text)
    assert [(job.name, job.recurrence.time_zone, job.serial_key) for job in jobs] == [
        ("import", "UTC", "/tmp/l"),
        ("import-2", "Europe/Berlin", "/tmp/l"),
    ]
    assert [job.tasks.get().params.get("env") for job in jobs] == [None, {"LANG": "de_DE"}]
    assert jobs[0].alert_rules.get().email


def test_what_cannot_be_carried_over_is_named(convert):
    printed, jobs = convert("@reboot start\n0 25 * * * late\n0 1 * * * mail %hello\n0 1 * * * say 'open\nnonsense\n")
    assert (jobs, printed.count("NOT CARRIED OVER")) == ([], 5)
