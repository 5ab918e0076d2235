"""Registering kinds, checking their definitions, and looking them up."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn, TypedDict, TypeVar, Unpack, overload

from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.db.models import Q
from django.utils.translation import gettext as _

from batchjobs.extension import hooks
from batchjobs.kit import scopes
from batchjobs.kit.functions import is_deferred
from batchjobs.kit.refusals import UnknownHere
from staging.kinds.documents import Identify, RegisteredDocumentKind
from staging.kinds.kind import DocumentKind, Kind
from staging.kinds.registered import NewNames, RegisteredKind
from staging.models import StagedRow
from staging.models.row import is_text
from staging.readers import Clues, Reader

K = TypeVar("K", bound=type[Kind])


class _Kinds(dict[str, RegisteredKind]):
    def __missing__(self, name: str) -> NoReturn:
        raise UnknownHere(_("The kind {kind} is not registered on this server.").format(kind=name))


class _EveryKind(ChainMap[str, RegisteredKind]):
    __missing__ = _Kinds.__missing__  # type: ignore[assignment]


kinds: dict[str, RegisteredKind] = _Kinds()
# Each `batch_each` has a kind here. They are kept apart, so that files, tokens and `staging.post` cannot name them.
record_kinds: dict[str, RegisteredKind] = {}
every_kind = _EveryKind(record_kinds, kinds)
hooks.registered_names.append(every_kind)


class Options(TypedDict, total=False):
    """The options of `register`.

    They are not attributes of Kind, because a kind's author may use any name there that the manual does not list.
    """

    flag_permissions: Mapping[str, str]
    readers: Sequence[Reader]
    results: bool
    replaceable: bool
    rate: str | None
    max_tries: int
    fetches: int
    fetch_timeout: float
    scope_field: str
    personal: Sequence[str]
    clues: Clues  # not public
    new_names: NewNames  # not public
    identity: Identify  # not public, and only for documents


@overload
def register(kind_class: K, **options: Unpack[Options]) -> K: ...
@overload
def register(**options: Unpack[Options]) -> Callable[[K], K]: ...
def register(kind_class: K | None = None, **options: Unpack[Options]) -> K | Callable[[K], K]:
    def add(kind_class: K) -> K:
        kind = _checked(kind_class, options)
        if kind.is_replaceable and kind.name in kinds:
            return kind_class
        kind.model.admit = kind.admit
        kinds[kind.name] = kind
        table, lookup = kind.model._meta.concrete_model, f"{kind.scope_field}__in"
        if kind.scope_field:
            scopes.rules[table] = lambda companies, by: Q(**{lookup: sorted(companies)})
        else:
            scopes.rules[table] = partial(scopes.open_unless_linked, table)
        return kind_class

    return add(kind_class) if kind_class else add


def _checked(kind_class: type[Kind], options: Options) -> RegisteredKind:
    title = f"The kind {kind_class.__name__}"
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", getattr(kind_class, "name", "")):
        raise ImproperlyConfigured(f"{title} needs a name of lower-case letters, digits and hyphens.")
    if not (isinstance(getattr(kind_class, "model", None), type) and issubclass(kind_class.model, StagedRow)):
        raise ImproperlyConfigured(f"{title} needs a model that extends StagedRow.")
    code = kind_class()
    registered: Any = RegisteredDocumentKind if isinstance(code, DocumentKind) else RegisteredKind
    kind: RegisteredKind = registered(code, **options)
    if not (kind.defines("post") or kind.defines("post_many")):
        raise ImproperlyConfigured(f"{title} needs post or post_many.")
    if any(map(is_deferred, (kind_class.post, kind_class.post_many))):
        raise ImproperlyConfigured(f"{title} would post nothing: post and post_many are plain functions.")
    kind.check_fetching(title, code)
    if not all(isinstance(reader, Reader) for reader in kind.readers):
        raise ImproperlyConfigured(f"{title} needs instances of Reader as its readers, such as [MyReader()].")
    if taken := [name for name in ("idempotency_key", "staged_row_id", "staged_row_version") if name in kind.fields]:
        raise ImproperlyConfigured(f"{title} cannot have a field named {taken[0]}: requests or exports use that name.")
    if kind.scope_field and not any(is_text(f) and f.name == kind.scope_field for f in kind.model._meta.fields):
        raise ImproperlyConfigured(f"{title} needs a text field of its model as its scope_field.")
    if wrong := [name for name in kind.personal if not _may_be_personal(kind, name)]:
        raise ImproperlyConfigured(
            f"{title} cannot have {wrong[0]} as personal. It takes a list of fields of its rows or lines, "
            "apart from amounts, the currency and the company."
        )
    if not kind.columns:
        raise ImproperlyConfigured(f"{title} has a model with no fields of its own.")
    for other in kinds.values():
        if other.model is kind.model or (other.name == kind.name and not (other.is_replaceable or kind.is_replaceable)):
            raise ImproperlyConfigured(f"{title} has the name or the model of {type(other.code).__name__}.")
    return kind


def _may_be_personal(kind: RegisteredKind, name: str) -> bool:
    kept = ("amount", "debit", "credit", "currency", kind.scope_field, getattr(kind, "money", ""))
    return name not in kept and any(name in (column, field.name) for column, field in kind.all_fields.items())


def kind_named(name: str) -> RegisteredKind:
    if name not in kinds:
        refusal = (
            _("There is no kind “{kind}”. The kinds are: {kinds}.")
            if kinds
            else _("There is no kind “{kind}”. The kinds are: none.")
        )
        raise ValidationError(refusal.format(kind=name, kinds=", ".join(sorted(kinds))))
    return kinds[name]


def kind_of(model: type) -> RegisteredKind | None:
    return next((kind for kind in kinds.values() if issubclass(model, kind.model)), None)
