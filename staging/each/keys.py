"""The rows that stand for records: copying their keys in, and taking blocks of keys apart.

A row for each key would cost more than `process_many` itself. So a large selection is kept in *blocks*, rows that
hold many keys. When a block fails, its keys get rows of their own, with the ids that lie free behind it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from batchjobs.kit import db
from staging.each.records import keys_in_order
from staging.kinds import RegisteredKind, Rows
from staging.kinds.reasons import UNEXPECTED_ERROR, RowError, Verdicts
from staging.models import Selection
from staging.posting.waits import GaveUp

LARGEST_BLOCK = 100  # below the step between ids, which the table's migration sets
# Slow work must still be shared out, and stop soon when it is told to.
FEWEST_BLOCKS = 1000

_COPY = """
WITH selected AS MATERIALIZED (
    SELECT pk FROM (SELECT pk, row_number() OVER () AS place FROM (:records) r(pk)) in_order
    GROUP BY pk ORDER BY min(place)
), blocks AS (
    SELECT array_agg(pk ORDER BY place) AS keys,
           place / (SELECT least(count(*) / :fewest + 1, :largest) FROM selected) AS number
    FROM (SELECT pk, row_number() OVER () - 1 AS place FROM selected) numbered GROUP BY number
), copied AS (
    INSERT INTO staging_recordkey (kind, selection_id, status, run_id, chosen_for_job, size, key)
    SELECT :kind, :selection, :status, :run, :job, cardinality(keys),
           CASE WHEN cardinality(keys) = 1 THEN keys[1]::text ELSE keys::text END
    FROM blocks ORDER BY number RETURNING id, size)
SELECT count(*), coalesce(sum(size), 0), coalesce(min(id), 0), coalesce(max(id + size), 0) FROM copied
"""
_PLACES = "SELECT id, id + place, one FROM (:blocks) b(id, key), unnest(key::text[]) WITH ORDINALITY k(one, place)"
_TAKE_APART = """
WITH blocks AS (DELETE FROM staging_recordkey WHERE id = ANY(:blocks::bigint[]) RETURNING *)
INSERT INTO staging_recordkey (id, kind, selection_id, run_id, chosen_for_job, key, status)
SELECT id + place, kind, selection_id, run_id, chosen_for_job, one,
       CASE WHEN id = ANY(:undecided::bigint[]) THEN 'in_processing' ELSE 'error' END
FROM blocks, unnest(key::text[]) WITH ORDINALITY k(one, place)
WHERE id = ANY(:undecided::bigint[]) OR id + place = ANY(:failed::bigint[])
"""


class Taken(NamedTuple):
    """So many rows, which hold so many records, lie between these ids."""

    rows: int
    records: int
    first_id: int
    last_id: int


class SomeFailed(RowError):
    """The reason of a block whose other records were processed."""

    def __init__(self) -> None:
        super().__init__(UNEXPECTED_ERROR, "Some records of this block failed.")
        self.verdicts: dict[int, Sequence[RowError]] = {}  # by the id that each is to get


def copy(kind: RegisteredKind, selection: Selection, records: Rows, job_id: int, run_id: int | None) -> Taken:
    """Inside the database, and in the order selected. Sets the selection's range."""
    owner = {"job": job_id, "run": run_id, "status": "in_processing" if run_id else "to_be_processed"}
    sizes = {"fewest": FEWEST_BLOCKS, "largest": LARGEST_BLOCK if kind.defines("post_many") and not kind.rate else 1}
    selected = keys_in_order(records)
    [copied] = db.fetch(_COPY, kind=kind.name, selection=selection.pk, records=selected, **owner, **sizes)
    taken = Taken(*copied)
    selection.first_id, selection.last_id = taken.first_id, taken.last_id
    selection.save()
    return taken


def by_row(rows: Rows, model: Any, verdicts: Mapping[Any, Sequence[RowError]]) -> Verdicts:
    """The verdicts on records, as verdicts on the rows that hold their keys."""
    singles = [(row_id, row_id, key) for row_id, key in rows.filter(size=1).values_list("pk", "key")]
    in_blocks = db.fetch(_PLACES, blocks=rows.filter(size__gt=1).values_list("pk", "key"))
    places = {model._meta.pk.to_python(key): (row_id, own_id) for row_id, own_id, key in singles + in_blocks}
    if not verdicts.keys() <= places.keys():
        raise TypeError("process_many returned a pk that it was not given.")
    found: dict[int, Any] = {}
    for pk, reasons in verdicts.items():
        row_id, own_id = places[pk]
        if row_id == own_id:
            found[row_id] = reasons
        else:
            found.setdefault(row_id, [SomeFailed()])[0].verdicts[own_id] = reasons
    return found


def take_apart(rows: Rows, failed: Verdicts) -> Verdicts:
    """The verdicts on single keys. If it is not known which of a block are at fault, all are to be tried again."""
    sizes = dict(db.with_ids(rows, sorted(failed)).filter(size__gt=1).values_list("pk", "size"))
    singles, undecided = {row_id: reasons for row_id, reasons in failed.items() if row_id not in sizes}, []
    for block, size in sizes.items():
        reason = failed[block][0]
        if isinstance(reason, SomeFailed):
            singles |= reason.verdicts
        elif isinstance(reason, GaveUp):
            singles |= dict.fromkeys(range(block + 1, block + size + 1), failed[block])
        else:
            undecided.append(block)
    if sizes:
        db.execute(
            _TAKE_APART, blocks=db.id_array(sizes), undecided=db.id_array(undecided), failed=db.id_array(singles)
        )
    return singles
