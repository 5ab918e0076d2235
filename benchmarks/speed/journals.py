"""A year's journal: importing it, and posting it beside hand-written SQL."""

from pathlib import Path
from tempfile import TemporaryDirectory

from batchjobs.kit import db
from batchjobs.kit.actors import PROGRAM
from benchmarks.speed.baselines import on_two_cores
from benchmarks.speed.harness import Report, expect, finish, server
from benchmarks.speed.intake import timed_import
from staging.kinds import kinds
from staging.posting.start import start_posting

LINES, ACCOUNTS = 1_000_000, 500
_RESET = """
TRUNCATE staging_ledger_ledgerentry, staging_ledger_voucher, staging_errorentry;
UPDATE staging_ledger_stagedvoucher SET status = 'to_be_processed', run_id = NULL, processed_at = NULL
"""
_SNAPSHOT = """
UPDATE staging_ledger_stagedvoucher SET status = 'in_processing', run_id = 1
WHERE status = 'to_be_processed' AND id BETWEEN :first AND :last
"""
_POST = """
WITH lines AS MATERIALIZED (
    SELECT l.*, a.id AS account_id FROM staging_ledger_stagedvoucherline l
    LEFT JOIN staging_ledger_account a ON a.number = l.account AND NOT a.blocked
    WHERE document_id BETWEEN :first AND :last
), sound AS (
    SELECT document_id, sum(debit) AS debits FROM lines GROUP BY 1
    HAVING sum(debit) = sum(credit) AND count(account_id) = count(*)
), posted AS (
    INSERT INTO staging_ledger_voucher (source_id, journal, number, posting_date, amount, currency)
    SELECT s.id, journal, voucher, posting_date, debits, currency
    FROM staging_ledger_stagedvoucher s JOIN sound ON document_id = s.id
    WHERE NOT EXISTS (SELECT FROM staging_ledger_closedperiod p WHERE posting_date BETWEEN p.start AND p.end)
    ON CONFLICT DO NOTHING RETURNING id, source_id, posting_date, currency
), entries AS (
    INSERT INTO staging_ledger_ledgerentry
        (voucher_id, account_id, posting_date, debit, credit, currency, description, source_line)
    SELECT p.id, account_id, posting_date, coalesce(debit, 0), coalesce(credit, 0), currency, description, source_line
    FROM posted p JOIN lines ON document_id = p.source_id
), marked AS (
    UPDATE staging_ledger_stagedvoucher
    SET status = CASE WHEN id IN (SELECT source_id FROM posted) THEN 'processed' ELSE 'error' END, processed_at = now()
    WHERE id BETWEEN :first AND :last RETURNING id, status
)
INSERT INTO staging_errorentry (kind, row_id, code, message, cause)
SELECT 'journals', id, 'UNBALANCED', 'Unbalanced', 'Unbalanced' FROM marked WHERE status = 'error'
"""


def write_file(path: Path) -> tuple[int, int]:
    """Vouchers of 2 and 4 lines, and ten of 10,000. Their debits are in one half of the file, and their credits in the
    other. One in a hundred is lopsided. Returns the number of vouchers, and of the lines of the sound ones.
    """
    pairs, left = [], LINES // 2
    while left:
        pairs.append(min(5000 if len(pairs) % 30_000 == 1 else 1 + len(pairs) % 2, left))
        left -= pairs[-1]
    with path.open("w") as file:
        file.write("journal,voucher,posting_date,account,debit,credit,description\n")
        for is_credit in (False, True):
            for n, count in enumerate(pairs):
                amount = f"{n % 9973 + 1 + (is_credit and n % 100 == 0)}.{n % 100:02}"
                sides, day = f",{amount}" if is_credit else f"{amount},", f"2025-{n % 12 + 1:02}-{n % 28 + 1:02}"
                file.writelines(
                    f"GL,{n + 1},{day},{1000 + (n * 7 + k + is_credit) % ACCOUNTS},{sides},Entry\n"
                    for k in range(count)
                )
    return len(pairs), sum(2 * count for n, count in enumerate(pairs) if n % 100)


def run(report: Report) -> None:
    with TemporaryDirectory() as folder:
        vouchers, sound_lines = write_file(path := Path(folder) / "journal.csv")
        result, seconds, megabytes = timed_import("journals", path, "--currency", "EUR", "--create-accounts")
        report.line(f"importing {LINES:,} lines in {vouchers:,} vouchers, once", LINES / seconds, "lines/s")
        report.line("most memory", megabytes, "MB")
        lopsided = len(range(0, vouchers, 100))
        expect("the import", (result["lines"], result["rows"], result["errors"]), (LINES, vouchers, lopsided))

    def rate(is_ours: bool) -> float:
        db.execute(_RESET)
        db.execute("VACUUM FULL staging_ledger_stagedvoucher")
        db.execute("CHECKPOINT")
        seconds = finish(start_posting(kinds["journals"], threads=2, by=PROGRAM)) if is_ours else _hand_written_sql()
        ledger = db.fetch("SELECT count(*), sum(debit - credit) FROM staging_ledger_ledgerentry")
        expect("the ledger", ledger, [(sound_lines, 0)])
        return LINES / seconds

    with server(2):
        ours, sql = report.medians(
            "lines/s", {"posting them": lambda: rate(True), "hand-written SQL": lambda: rate(False)}
        )
    report.line("against SQL", 100 * ours / sql, "%")


def _hand_written_sql() -> float:
    """Each core snapshots and posts half the vouchers, in one statement each, with statistics in place."""
    db.execute("ANALYZE staging_ledger_stagedvoucher, staging_ledger_stagedvoucherline, staging_ledger_account")
    [(first, last)] = db.fetch("SELECT min(id), max(id) FROM staging_ledger_stagedvoucher")
    middle = (first + last) // 2

    def half(index: int) -> None:
        db.execute("SET work_mem = '256MB'")
        for statement in (_SNAPSHOT, _POST):
            db.execute(statement, first=(first, middle + 1)[index], last=(middle, last)[index])

    return on_two_cores(half)
