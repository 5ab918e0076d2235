"""Cost must not grow with size or history, nor depend on the planner's statistics."""

from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from benchmarks.speed.batch_tasks import empty
from benchmarks.speed.dispatch import TASKS, save
from benchmarks.speed.harness import Report, check_posted, finish, posting_rate, seed, server, worker_megabytes
from staging.kinds import kinds
from staging.posting.start import start_posting

INVOICES = "vendor-invoices"
LARGE, USUAL, SMALL = 2_000_000, 200_000, 2000


def _post() -> float:
    return finish(start_posting(kinds[INVOICES], threads=2, by=PROGRAM))


def _post_analysed() -> float:
    db.execute("ANALYZE")
    return _post()


def _small_runs(report: Report, name: str, rows_before: int) -> None:
    firsts = iter(range(rows_before + 1, 10**9, SMALL))

    def small_run() -> float:
        seed(INVOICES, SMALL, first=next(firsts))
        return 1000 * _post()

    report.medians("ms", {name: small_run})
    check_posted(INVOICES, rows_before + SMALL * report.repeats)


def run(report: Report) -> None:
    with server(2):
        _small_runs(report, "2,000 invoices on empty tables", 0)
        _, usual, large = report.medians(
            "rows/s",
            {
                "200,000 invoices, after ANALYZE": lambda: posting_rate(INVOICES, USUAL, _post_analysed),
                "200,000 invoices, without statistics": lambda: posting_rate(INVOICES, USUAL),
                "2,000,000 invoices": lambda: posting_rate(INVOICES, LARGE),
            },
        )
        report.line("against 200,000", 100 * large / usual, "%")
        report.line("the larger worker afterwards", worker_megabytes(), "MB")
        _small_runs(report, "2,000 invoices after those, at once", LARGE)
        db.execute("VACUUM ANALYZE")  # as autovacuum does within minutes
        _small_runs(report, "2,000 invoices after those, vacuumed", LARGE + SMALL * report.repeats)
    with server(1):
        for jobs in range(1, 11):
            finish(save(empty, TASKS))
            if jobs in (2, 10):
                report.line(f"one worker after {jobs * TASKS:,} tasks", worker_megabytes(), "MB")
