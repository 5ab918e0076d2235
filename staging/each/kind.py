"""The kind whose rows are the keys of records. Posting a row is processing its record."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from django.core.exceptions import ValidationError
from django.db.models import Model
from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext_lazy

from batchjobs.extension import RegisteredTask
from batchjobs.kit import db, internals, scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.text import describe_error, number
from staging.each import earlier_errors, keys, records
from staging.errors import errorlog
from staging.kinds import Kind, RegisteredKind, Rows
from staging.kinds.fetches import Fetch
from staging.kinds.reasons import NoRowsFault, RowError, Verdicts, as_reasons
from staging.models import RecordKey, Selection, StagedRow

PREFIX, CHOSEN_TASK = "each:", "staging.process_chosen"
PROCESSED, SKIPPED = "processed", "skipped"
# Pages translate the names of counts when they show them.
_SHOWN = (
    pgettext_lazy("count", "records"),
    pgettext_lazy("count", "record"),
    pgettext_lazy("count", "processed"),
    pgettext_lazy("count", "skipped"),
)
_SELECTION_OF = """
SELECT model, params, companies, key, last_id FROM staging_selection
WHERE id = (SELECT selection_id FROM staging_recordkey WHERE id = :row_id)
"""

_ctx: ContextVar[Any] = ContextVar("ctx")
_selection: ContextVar[Selection | None] = ContextVar("selection", default=None)


def dedupe_key(subject: Model) -> str:
    """Return a key that is the same on every try of a staged row, or of a record within one selection."""
    selection = _selection.get()
    if selection and selection.model == subject._meta.label:
        return str(uuid5(selection.key, str(subject.pk)))
    # A staged row's time of arrival is included, because another database may use the same id.
    received = subject.received_at.timestamp() if isinstance(subject, StagedRow) else ""
    return str(uuid5(NAMESPACE_OID, f"{subject._meta.label_lower} {subject.pk} {received}"))


@dataclass
class Work:
    """A selection, with its parameters and the queryset that `select` returns for them now."""

    selection: Selection
    params: Mapping[str, Any]
    selected: Rows

    @contextmanager
    def current(self) -> Iterator[None]:
        token = _selection.set(self.selection)
        try:
            yield
        finally:
            _selection.reset(token)


@dataclass
class Item:
    """One record for `process`, in the place of the row that `post` would get."""

    # The id of the record's RecordKey.
    pk: int
    work: Work
    # Returns the record as it is now, or None if the record is to be skipped.
    record: Callable[[], Any]


@dataclass
class Batch:
    """The records for one call of `process_many`, in the place of the rows that `post_many` would get."""

    work: Work
    rows: Rows
    row_count: int
    key_count: int
    matching: Rows


class RecordKind(RegisteredKind):
    noun, coordinator, posted_as, keeps_rows = "record", CHOSEN_TASK, PROCESSED, False
    task: RegisteredTask

    def __init__(self, each: Any, task_name: str, *, threads: int, error_limit: int | None, **options: Any) -> None:
        name = PREFIX + task_name
        if len(name) > 60:
            name = f"{name[:48]}~{blake2b(name.encode(), digest_size=5).hexdigest()}"
        base = _SetBased if hasattr(each, "process_many") else _OneByOne
        super().__init__(type("Code", (base,), {"name": name, "model": RecordKey})(each), **options)
        self.each, self.threads, self.error_limit = each, threads, error_limit

    def __str__(self) -> str:
        return str(self.task.caption)

    @property
    def plural(self) -> str:
        return str(self.task.caption)

    @property
    def rows(self) -> Rows:
        return super().rows.filter(kind=self.name)

    def how_many(self, count: int) -> str:
        return ngettext("{count} record", "{count} records", count).format(count=number(count))

    def allows(self, by: Actor, action: str) -> bool:
        """Return whether the user has the task's permission.

        If the permission depends on the parameters, the user needs it for the parameters of every record in Error.
        """
        needed = {self.task.permission}
        if callable(self.task.permission):
            failed = errorlog.failing(self.rows, errorlog.open_entries(self)).values("selection_id").distinct()
            stored = Selection.objects.filter(db.among("pk", failed)).values_list("params", flat=True)
            needed = {self.task.permission_for(params) for params in stored} or {None}
        otherwise = "batchjobs.control_batchjob"
        return all(by.may(str(permission or otherwise)) for permission in needed)

    def select(self, stored: Mapping[str, Any], companies: scopes.Companies) -> tuple[Mapping[str, Any], Rows]:
        params = self.task.arguments(stored)
        selected = records.checked(self.each.select(**params))
        if self.scope_field and companies is not None:
            selected = selected.filter(**{f"{self.scope_field}__in": sorted(companies)})
        return params, selected

    def company_of_each(self, ids: Collection[int]) -> dict[int, str]:
        """Return nothing, because a key stores no company. It belongs to the companies of its job."""
        return {}

    def companies_of(self, rows: Rows) -> list[str]:
        """Return the companies of the jobs that selected these keys."""
        selections = Selection.objects.filter(db.among("pk", rows.values("selection_id").distinct()))
        return sorted({company for each in selections.values_list("companies", flat=True) for company in each})

    def by_company(self, rows: Rows) -> list[Rows]:
        selections = Selection.objects.filter(db.among("pk", rows.values("selection_id").distinct()))
        ids = defaultdict(list)
        for pk, companies in selections.order_by("pk").values_list("pk", "companies"):
            ids[tuple(companies)].append(pk)
        return [rows.filter(selection_id__in=theirs) for theirs in ids.values()] or [rows]

    @contextmanager
    def worked_by(self, ctx: Any) -> Iterator[None]:
        token = _ctx.set(ctx)
        try:
            yield
        finally:
            _ctx.reset(token)

    def tentatively(self) -> AbstractContextManager[object]:
        return _ctx.get().tentatively()  # type: ignore[no-any-return]

    def one_chunk_of(self, ids: Sequence[int]) -> Sequence[int]:
        """Return the ids that belong to the first id's selection.

        Keys that are retried may be of several selections.
        """
        if len(ids) == 1:
            return ids
        last_id = _selection_of(ids[0]).last_id
        return [row_id for row_id in ids if row_id <= last_id]

    def to_post(self, ids: Sequence[int]) -> Any:
        work, rows = self._work_of(ids[0]), db.with_ids(self.rows, ids)
        size, matching = records.lock(work.selected, rows)
        if self.defines("post_many"):
            return Batch(work, rows, len(ids), size, matching)
        return _items(work, rows, matching)

    def fetches_for(self, ids: Sequence[int]) -> dict[int, Fetch]:
        fetches: dict[int, Fetch] = {}
        while left := ids[len(fetches) :]:
            work, rows = self._work_of(left[0]), db.with_ids(self.rows, self.one_chunk_of(left))
            texts, to_python = (
                dict(rows.order_by("pk").values_list("pk", "key")),
                work.selected.model._meta.pk.to_python,
            )
            loaded = {
                record.pk: record for record in internals.without_lock(work.selected).filter(pk__in=texts.values())
            }
            named = inspect.signature(self.each.fetch).parameters
            takes_all = any(one.kind == one.VAR_KEYWORD for one in named.values())
            params = {name: value for name, value in work.params.items() if takes_all or name in named}
            with work.current():
                function = partial(self.each.fetch, **params)
                fetches |= {pk: Fetch(loaded.get(to_python(key)), function) for pk, key in texts.items()}
        return fetches

    def post_one(self, row: Any, fetch: Fetch | None) -> object:
        return self.code.post(row, fetch)  # type: ignore[call-arg]

    def _work_of(self, row_id: int) -> Work:
        selection = _selection_of(row_id)
        try:
            return Work(selection, *self.select(selection.params, scopes.limit_of(selection.companies)))
        except Exception as error:
            if db.is_transient(error):
                raise
            # Translators: "select" is the name of a method, and is not translated.
            raise NoRowsFault(_("select failed: {error}").format(error=describe_error(error))) from error

    def before_marking(self, ids: Sequence[int], failed: Verdicts) -> None:
        earlier_errors.close(self, ids, failed, _ctx.get().run_id, self._is_same_work)

    def _is_same_work(self, one: Selection, other: Selection) -> bool:
        """Return whether two selections have the same model and parameters.

        Defaults are filled in first, because a dialog stores all parameters and a program may leave some out.
        """
        if one.model != other.model or one.params == other.params:
            return one.model == other.model
        try:
            return self.task.arguments(one.params) == self.task.arguments(other.params)
        except ValidationError:
            return False

    def pin_down(self, failed: Verdicts) -> Verdicts:
        return keys.take_apart(self.rows, failed)


def _selection_of(row_id: int) -> Selection:
    [(model, params, companies, key, last_id)] = db.query(_SELECTION_OF, row_id=row_id)
    return Selection(
        model=model, params=db.from_json(params), companies=db.from_json(companies), key=key, last_id=last_id
    )


def _items(work: Work, rows: Rows, matching: Rows) -> Iterator[Item]:
    loaded = {record.pk: record for record in matching}
    texts, to_python = dict(rows.order_by("pk").values_list("pk", "key")), matching.model._meta.pk.to_python
    watch = records.Watch(work.selected) if len(texts) > 1 and loaded else None
    states = watch.states(list(texts.values())) if watch else {}

    def current_record(key: str) -> Any:
        record = loaded.get(to_python(key))
        if record is None or watch is None or (state := watch.state(key)) == states[key]:
            return record
        return state and matching.filter(pk=record.pk).first()

    return (Item(pk, work, partial(current_record, key)) for pk, key in texts.items())


class _Code(Kind):
    def __init__(self, each: Any) -> None:
        self.each = each

    def skip(self, number: int) -> None:
        """Count records as skipped, and take them off the processed count, to which the worker will add their keys."""
        _ctx.get().count(SKIPPED, number)
        _ctx.get().count(PROCESSED, -number)


class _OneByOne(_Code):
    def post(self, item: Item, fetch: Fetch | None = None) -> object:
        if (record := item.record()) is None:
            self.skip(1)
            return None
        fetched = [fetch.result_for(record)] if fetch else []
        with item.work.current(), (ctx := _ctx.get()).tentatively():
            if isinstance(returned := self.each.process(ctx, record, *fetched, **item.work.params), RowError):
                raise returned
        return None


class _SetBased(_Code):
    def post_many(self, batch: Any) -> Verdicts:
        found, count = records.as_set(batch.matching, batch.rows)
        self.skip(batch.key_count - count)
        with batch.work.current():
            returned = count and self.each.process_many(_ctx.get(), found, **batch.work.params)
        if returned and not isinstance(returned, Mapping):
            raise TypeError("process_many must return nothing, or {a record's pk: [RowError, …]}.")
        failed = {pk: reasons for pk, verdict in (returned or {}).items() if (reasons := as_reasons(verdict))}
        verdicts = keys.by_row(batch.rows, found.model, failed) if failed else {}
        # The worker counts each row as one record, even a block, so the rest is added here.
        counted_by_worker = batch.row_count - len(verdicts)
        _ctx.get().count(PROCESSED, batch.key_count - len(failed) - counted_by_worker)
        return verdicts
