"""The rules for what a user who is limited to some companies may see of staging's tables.

A kind's rows get their rule from `register`. The rules for the other tables are here.
"""

from collections.abc import Mapping
from typing import Any

from django.db.models import Exists, OuterRef, Q, Subquery, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.db.models.lookups import In
from django.utils.translation import gettext_lazy as _

from batchjobs.kit import audit, scopes
from batchjobs.kit.actors import Actor
from batchjobs.models import companyless_tasks, spanning_tasks
from staging import history
from staging.each.kind import RecordKind
from staging.inboxes.folders import inboxes
from staging.kinds import RegisteredKind, kinds, record_kinds
from staging.models import Approval, ErrorEntry, Import, ImportStatus, InboxFile, RecordKey, Selection


def _with_companies() -> dict[str, RegisteredKind]:
    return {name: kind for name, kind in kinds.items() if kind.scope_field}


def _records_with_companies() -> list[RecordKind]:
    return [kind for kind in record_kinds.values() if isinstance(kind, RecordKind) and kind.scope_field]


def _about_rows(companies: frozenset[str], by: Actor) -> Q:
    """Return the rule for a table that names a row by its kind and id.

    Each entry looks its row up in a subquery, so that the plan does not depend on statistics.
    """
    rule = ~Q(kind__in=[*_with_companies(), *record_kinds])
    for name, kind in _with_companies().items():
        company = Subquery(kind.rows.filter(pk=OuterRef("row_id")).values(kind.scope_field))
        rule |= Q(In(company, sorted(companies)), kind=name)
    its_key = RecordKey.objects.filter(_keys(companies, by), pk=OuterRef("row_id"))
    return rule | Q(Exists(its_key), kind__in=list(record_kinds))


def _errors(companies: frozenset[str], by: Actor) -> Q:
    """Return the rule for error entries, which follows their row's company.

    The entry's own copy of the company only saves looking up the rows of other companies.
    """
    return (Q(company=None) | Q(company__in=sorted(companies))) & _about_rows(companies, by)


def _keys(companies: frozenset[str], by: Actor) -> Q:
    theirs = Selection.objects.filter(scopes.only_of(companies), pk=OuterRef("selection_id"))
    selected_before_companies = Q(
        Exists(theirs.filter(companies=[])), kind__in=[k.name for k in _records_with_companies()]
    )
    return Q(Exists(theirs)) & ~selected_before_companies


def _imports(companies: frozenset[str], by: Actor) -> Q:
    rule = ~Q(kind__in=list(_with_companies())) | scopes.only_of(companies)
    is_unread = Q(companies__isnull=True, last_row_id=0) & ~Q(status=ImportStatus.STAGED)
    return rule | (is_unread & Q(created_by_id=by.user_id)) if by.user_id else rule


def _about_imports(companies: frozenset[str], by: Actor) -> Q:
    return Q(Exists(Import.objects.filter(_imports(companies, by), pk=OuterRef("import_id"))))


def _approvals(companies: frozenset[str], by: Actor) -> Q:
    asked_before_companies = Q(kind__in=list(_with_companies()), companies=[])
    return scopes.only_of(companies) & ~asked_before_companies


def _inbox_files(companies: frozenset[str], by: Actor) -> Q:
    its_import = Import.objects.filter(_imports(companies, by), pk=OuterRef("source_import"))
    theirs = [name for name, inbox in inboxes().items() if companies.issuperset(inbox.companies)]
    return Q(inbox__in=theirs, source_import=None) | Q(Exists(its_import))


def _has_no_company(task: str, params: Mapping[str, Any]) -> bool:
    if task == "staging.inbox":
        return params.get("name") in inboxes() and not inboxes()[params["name"]].companies
    return task == "staging.post" and params.get("kind") in kinds and not kinds[params["kind"]].scope_field


def _spanning_tasks() -> Q:
    """Return a filter for the tasks that, in a job with no company, work on the data of every company."""
    rule = Q()
    if names := list(_with_companies()):
        imports = Import.objects.filter(kind__in=names).values(as_text=Cast("pk", TextField()))
        rule |= Q(name="staging.post", params__kind__in=names)
        rule |= Q(In(KT("params__import_id"), imports.query), name="staging.read_upload")
    if names := [name for name, inbox in inboxes().items() if inbox.companies]:
        rule |= Q(name="staging.inbox", params__name__in=names)
    for kind in _records_with_companies():
        rule |= Q(name=kind.task.name) | Q(name=kind.coordinator, params__kind=kind.name)
    return rule


scopes.rules[ErrorEntry] = _errors
scopes.shared.update(["staging.ImportProfile", "staging.Subscription"])
audit.topics[audit.ROW] = audit.Topic(_("Rows"), _about_rows)
audit.topics[history.IMPORT] = audit.Topic(_("Files"), _about_imports)
audit.topics[history.APPROVAL] = audit.Topic(_("Approvals"), _approvals)
audit.topics[history.POSTING] = audit.Topic(_("Postings"), _approvals)
scopes.rules[RecordKey] = _keys
scopes.rules[Import] = _imports
scopes.rules[Approval] = _approvals
scopes.rules[InboxFile] = _inbox_files
spanning_tasks.append(_spanning_tasks)
companyless_tasks.append(_has_no_company)
