from functools import partial

from benchmarks.speed import baselines
from benchmarks.speed.harness import Report, posting_rate, server
from staging.kinds import kinds

ROWS = 200_000
INVOICES = "vendor-invoices"


def run(report: Report) -> None:
    with server(2):
        clean, dirty, sql, textbook = report.medians(
            "rows/s",
            {
                "200,000 invoices, 1% bad": lambda: posting_rate(INVOICES, ROWS),
                "200,000 invoices, 30% bad": lambda: posting_rate(INVOICES, ROWS, bad=30),
                "hand-written SQL": lambda: posting_rate(INVOICES, ROWS, lambda: baselines.hand_written_sql(ROWS)),
                "textbook top picking": lambda: posting_rate(
                    INVOICES, 1500, lambda: baselines.textbook(INVOICES, baselines.post_invoice)
                ),
            },
        )
        report.line("against textbook", clean / textbook, "×")
        report.line("against SQL", 100 * clean / sql, "%")
        report.line("30% bad against 1% bad", 100 * dirty / clean, "%")
        ours, theirs = report.medians(
            "rows/s",
            {
                "a kind with a one-row function": lambda: posting_rate("charges", 5000),
                "the same function, textbook": lambda: posting_rate(
                    "charges", 1500, lambda: baselines.textbook("charges", kinds["charges"].code.post)
                ),
            },
        )
        report.line("against textbook", ours / theirs, "×")
    with server(16):
        for name, work in (
            ("rows that wait 20 ms", "wait"),
            ("rows that wait 20 ms and run two ORM queries", "wait, orm"),
        ):
            rate = partial(posting_rate, "charges", bad=0, work=work)
            many, one = report.medians(
                "rows/s",
                {
                    f"2,000 {name}, 16 threads": partial(rate, 2000, threads=16),
                    "400 of them, 1 thread": partial(rate, 400, threads=1),
                },
            )
            report.line("16 threads against 1", many / one, "×")
