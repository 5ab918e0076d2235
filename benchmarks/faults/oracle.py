"""Compares the ledgers with what was sent. It asks neither the product's reports nor its counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from batchjobs.kit import db
from benchmarks.faults.batch_tasks import STEPS
from benchmarks.faults.models import Effect, Shipment, Tick
from benchmarks.faults.workload import Workload

_LEDGER = """
SELECT v.account, t.invoice_number, t.amount
FROM staging_ledger_vendortransaction t JOIN staging_ledger_vendor v ON v.id = t.vendor_id
"""
_UNSETTLED = """
SELECT count(*) FROM staging_ledger_stagedinvoice s LEFT JOIN staging_ledger_vendortransaction t ON t.source_id = s.id
WHERE s.status <> CASE WHEN t.id IS NULL THEN 'error' ELSE 'processed' END
"""
_VOUCHERS = """
SELECT v.number, count(e.id), sum(e.debit), sum(e.credit)
FROM staging_ledger_voucher v LEFT JOIN staging_ledger_ledgerentry e ON e.voucher_id = v.id
WHERE v.id > :after GROUP BY v.id
"""
_EXPECTED_CODES = ("VENDOR_NOT_FOUND", "DUPLICATE_INVOICE", "UNBALANCED", "DUPLICATE_VOUCHER", "WORKER_CRASHED")


def findings(sent: Workload) -> list[str]:
    found = (*_invoices(sent), *_vouchers(sent), *_lanes(sent), *_orders(sent), *_graphs())
    return [f"{problem}: {number}" for problem, number in found if number]


def half_vouchers(sent: Workload, latest: int) -> int:
    """Among the latest, at any moment."""
    [(last,)] = db.fetch("SELECT coalesce(max(id), 0) FROM staging_ledger_voucher")
    posted = db.fetch(_VOUCHERS, after=last - latest)
    return sum(
        sent.vouchers.get(number) != (lines, debits) or debits != credits for number, lines, debits, credits in posted
    )


def _vouchers(sent: Workload) -> Iterator[tuple[str, int]]:
    posted, wanted = Counter(number for number, *_ in db.fetch(_VOUCHERS, after=0)), Counter(sent.vouchers.keys())
    yield "vouchers lost", (wanted - posted).total()
    yield "vouchers doubled or invented", (posted - wanted).total()
    yield "vouchers that are not whole", half_vouchers(sent, 2**62)
    unsettled = "SELECT count(*) FROM staging_ledger_stagedvoucher WHERE status NOT IN ('processed', 'error')"
    yield "vouchers stuck", db.fetch(unsettled)[0][0]


def _invoices(sent: Workload) -> Iterator[tuple[str, int]]:
    posted, wanted = Counter(db.fetch(_LEDGER)), Counter((*key, amount) for key, amount in sent.payable.items())
    yield "invoices lost", (wanted - posted).total()
    yield "invoices doubled or invented", (posted - wanted).total()
    yield "rows stuck, or at odds with the ledger", db.fetch(_UNSETTLED)[0][0]
    staged = db.fetch("SELECT count(*), sum(amount) FROM staging_ledger_stagedinvoice")
    yield "staged totals that differ from the files", staged != [(sent.lines, sent.amount)]
    for code, number in db.fetch("SELECT code, count(*) FROM staging_errorentry GROUP BY 1"):
        yield f"{code} in the error log", 0 if code in _EXPECTED_CODES else number


def _lanes(sent: Workload) -> Iterator[tuple[str, int]]:
    for terminal, count in sent.ticks.items():
        posted = Tick.objects.filter(terminal=terminal).order_by("pk").values_list("number", flat=True)
        yield f"lane {terminal} lost, doubled or reordered rows", list(posted) != list(range(1, count + 1))


def _orders(sent: Workload) -> Iterator[tuple[str, int]]:
    shipped, wanted = Counter(Shipment.objects.values_list("order", flat=True)), Counter(sent.orders)
    yield "records skipped", (wanted - shipped).total()
    yield "records processed twice", (shipped - wanted).total()


def _graphs() -> Iterator[tuple[str, int]]:
    steps, runs = defaultdict(list), defaultdict(set)
    for effect in Effect.objects.exclude(step="request").order_by("pk"):
        steps[effect.run].append(effect.step)
        runs[effect.job, effect.occurrence].add(effect.run)
    yield "runs with steps doubled or out of order", sum(done != STEPS[: len(done)] for done in steps.values())
    yield "occurrences that ran twice", sum(len(started) > 1 for started in runs.values())
    ended = db.fetch("SELECT id FROM batchjobs_run WHERE is_occurrence AND status = 'ended'")
    yield "ended runs with steps missing", sum(steps[run] != STEPS for (run,) in ended)
