"""The rows that stand for records: copying their keys in, and taking blocks of keys apart.

A row for each key would cost more than `process_many` itself. So a large selection is kept in *blocks*, which are rows
that hold many keys. The table's ids rise in large steps. When a block fails, its keys get rows of their own, which take
the unused ids that follow the block's id.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.utils.translation import gettext_lazy as _

from batchjobs.kit import db
from staging.each.records import keys_in_order
from staging.kinds import RegisteredKind, Rows
from staging.kinds.reasons import UNEXPECTED_ERROR, RowError, Verdicts
from staging.models import Selection
from staging.posting.waits import GaveUp

# This must stay below the step between ids, which the table's migration sets.
LARGEST_BLOCK = 100
# Blocks are kept small enough to make about this many, so that slow work is still shared among the threads and stops
# soon after a cancel.
FEWEST_BLOCKS = 1000

# Inserts the keys of the selected records, each once and in the order selected, singly or in blocks. It returns the
# fields of a `Taken`.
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
# Returns for each key in the blocks: its block's id, the id that it would get as a row of its own, and the key.
_KEYS_IN_BLOCKS = (
    "SELECT id, id + place, one FROM (:blocks) b(id, key), unnest(key::text[]) WITH ORDINALITY k(one, place)"
)
# Deletes the blocks and inserts rows for single keys. All keys of an undecided block are set In processing, to be tried
# again. Of the other blocks only the failed keys get rows, in Error.
_TAKE_APART = """
WITH blocks AS (DELETE FROM staging_recordkey WHERE id = ANY(:blocks::bigint[]) RETURNING *)
INSERT INTO staging_recordkey (id, kind, selection_id, run_id, chosen_for_job, key, status)
SELECT id + place, kind, selection_id, run_id, chosen_for_job, one,
       CASE WHEN id = ANY(:undecided::bigint[]) THEN 'in_processing' ELSE 'error' END
FROM blocks, unnest(key::text[]) WITH ORDINALITY k(one, place)
WHERE id = ANY(:undecided::bigint[]) OR id + place = ANY(:failed::bigint[])
"""


class Taken(NamedTuple):
    """The range of ids that a task is to work on, with the numbers of key rows and of records in it."""

    rows: int
    records: int
    first_id: int
    last_id: int


class SomeFailed(RowError):
    """The reason of a block in which some records failed and the others were processed."""

    def __init__(self) -> None:
        super().__init__(UNEXPECTED_ERROR, _("Some records of this block failed."))
        # The reasons of each failed record, by the id that its key will get when the block is taken apart.
        self.verdicts: dict[int, Sequence[RowError]] = {}


def copy(kind: RegisteredKind, selection: Selection, records: Rows, job_id: int, run_id: int | None) -> Taken:
    """Copy the records' keys in the order selected, without leaving the database, and save their range in the
    selection.
    """
    owner = {"job": job_id, "run": run_id, "status": "in_processing" if run_id else "to_be_processed"}
    sizes = {"fewest": FEWEST_BLOCKS, "largest": LARGEST_BLOCK if kind.defines("post_many") and not kind.rate else 1}
    selected = keys_in_order(records)
    [copied] = db.fetch(_COPY, kind=kind.name, selection=selection.pk, records=selected, **owner, **sizes)
    taken = Taken(*copied)
    selection.first_id, selection.last_id = taken.first_id, taken.last_id
    selection.save()
    return taken


def by_row(rows: Rows, model: Any, verdicts: Mapping[Any, Sequence[RowError]]) -> Verdicts:
    """Turn reasons by a record's primary key into reasons by the id of the row that holds that key."""
    singles = [(row_id, row_id, key) for row_id, key in rows.filter(size=1).values_list("pk", "key")]
    in_blocks = db.fetch(_KEYS_IN_BLOCKS, blocks=rows.filter(size__gt=1).values_list("pk", "key"))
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
    """Replace the failed blocks by single keys, and return the reasons by the id of each single key.

    If it is not known which records of a block are at fault, the block is *undecided*, and all its keys are tried
    again.
    """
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
