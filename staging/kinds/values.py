"""Judging values that have been read, by the rules of the kind's model. Files, HTTP and corrections share this."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.core import validators
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast
from django.utils import formats, timezone
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from batchjobs.kit import internals
from batchjobs.kit.audit import AuditEntry
from batchjobs.kit.refusals import message_of
from batchjobs.kit.text import calendar_date, number, yes_or_no
from staging.kinds import RegisteredDocumentKind, RegisteredKind, money
from staging.kinds.columns import Fields, spellings_of
from staging.models.row import is_text
from staging.readers import Problem, currency_digits

# The file reader has checked these rules already.
_SIZE_RULES = (validators.MaxLengthValidator, validators.DecimalValidator)


def default_of(field: Any) -> Any:
    """Return the value that an empty cell or an omitted key stands for."""
    if field.has_default():
        return field.get_default()
    if isinstance(field.db_default, Combinable):
        return internals.value_of_expression(Cast(field.db_default, field))
    if field.db_default is not models.NOT_PROVIDED:
        return field.db_default
    return "" if is_text(field) and not field.null else None


def default_varies(field: Any) -> bool:
    return callable(field.default) if field.has_default() else isinstance(field.db_default, Combinable)


def judge_for(field: Any) -> Callable[[Any], Any] | None:
    """Return a function that validates a value of the field, or None if every readable value is valid.

    The function returns the value to store, or a Problem.
    """
    rules = [rule for rule in field.validators if not isinstance(rule, _SIZE_RULES)]
    if not (rules or field.choices or isinstance(field, models.UUIDField | models.TimeField | models.FloatField)):
        return None

    @lru_cache(maxsize=4096)
    def judge(value: Any) -> Any:
        try:
            return field.clean(_choice_meant(field, value), None)
        except ValidationError as error:
            message = _("{field} “{value}”: {reason}").format(
                field=capfirst(field.verbose_name), value=value, reason=message_of(error)
            )
            return Problem(field.name, str(value), message)

    return judge


def _choice_meant(field: Any, value: Any) -> Any:
    """Return the key of the choice that was meant. People type a label as often as a key, in capitals or not."""
    if not field.choices or any(key == value for key, _label in field.flatchoices):
        return value
    typed = str(value).casefold()
    meant = [key for key, label in field.flatchoices if typed in map(str.casefold, [str(key), *spellings_of(label)])]
    return meant[0] if len(meant) == 1 else value


def judged(fields: Fields, sent: Mapping[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """Return the values to store for a row or a line, by column, and the problems with any of them."""
    stored, problems = {}, []
    for name, field in fields.items():
        value, judge = sent.get(name), judge_for(field)
        if judge and value not in (None, ""):
            value = judge(value)
        if isinstance(value, Problem):
            problems.append(value._replace(field=name))
            value = None
        stored[name] = default_of(field) if value in (None, "") else value
    return stored, problems


def currency_problems(kind: RegisteredKind, values: Mapping[str, Any]) -> Iterator[Problem]:
    if not kind.has_currency:
        return
    if currency_digits(currency := values["currency"] or "") is None:
        if currency:
            message = _("“{currency}” is not a currency code. Use one such as EUR.").format(currency=currency)
        else:
            message = _("No currency is given. Use one such as EUR.")
        yield Problem("currency", currency, message)
    elif kind.has_amount:
        yield from too_precise({"amount": values["amount"]}, currency)


def too_precise(amounts: Mapping[str, Decimal | None], currency: str) -> Iterator[Problem]:
    digits = currency_digits(currency)
    for name, amount in amounts.items():
        if digits is not None and amount is not None and amount != amount.quantize(Decimal(1).scaleb(-digits)):
            message = _("The amount {amount} has more decimals than the {digits} of {currency}.").format(
                amount=formats.number_format(f"{amount.normalize():f}"), digits=digits, currency=currency
            )
            yield Problem(name, f"{amount.normalize():f}", message)


def tidy(kind: RegisteredKind, row: Any, name: str) -> Any:
    """Return the field's value without the trailing zeros that its database column adds."""
    return _tidied(getattr(row, name), currency_of(kind, row) if name == "amount" else None)


def tidy_in_line(kind: RegisteredDocumentKind, row: Any, line: Any, column: str) -> Any:
    value = getattr(line, kind.line_fields[column].name)
    return _tidied(value, currency_of(kind, row) if column in kind.money_fields else None)


def _tidied(value: Any, currency: str | None) -> Any:
    if not isinstance(value, Decimal):
        return value
    return Decimal(f"{value.normalize():f}") if currency is None else money.exact(value, currency)


def currency_of(kind: RegisteredKind, row: Any) -> str:
    return (row.currency or "") if kind.has_currency else ""


def shown(kind: RegisteredKind, row: Any, name: str) -> str:
    return spelled(tidy(kind, row, name))


def for_reader(value: Any) -> str:
    """Return the value as a page shows it, by the active locale. Whole numbers may be codes, and are not grouped."""
    if isinstance(value, datetime):
        return f"{calendar_date(local := timezone.localtime(value))} {local.time()} {local:%Z}"
    if isinstance(value, date):
        return calendar_date(value)
    if isinstance(value, bool):
        return yes_or_no(value)
    return number(value) if isinstance(value, Decimal) else spelled(value)


def facts_of(kind: RegisteredKind, row: Any) -> list[tuple[Any, str]]:
    """Return each field's label and value, for a page."""
    return [(field.verbose_name, for_reader(tidy(kind, row, name))) for name, field in kind.fields.items()]


def changes_in_words(kind: RegisteredKind, event: AuditEntry) -> list[tuple[str, str, str]]:
    """Return each change in the event as the field's label, the old value and the new value."""
    said = []
    for key, old, new in event.listed_changes:
        line, _colon, column = key.rpartition(": ")
        field = kind.all_fields.get(column) if line else getattr(getattr(kind.model, column, None), "field", None)
        # A bulk change stores booleans as PostgreSQL spells them.
        if isinstance(field, models.BooleanField):
            words = {"true": _("yes"), "yes": _("yes"), "false": _("no"), "no": _("no")}
            old, new = (words.get(value, value) for value in (old, new))
        label = _line_in_words(column) or kind.label_of(column)
        said.append((f"{_line_in_words(line) or line}: {label}" if line else label, old, new))
    return said


def _line_in_words(key: str) -> str:
    """Translate a stored key such as "line 7" or "new line 1". Any other key gives ""."""
    if not (found := re.fullmatch(r"(new )?line (\d+)(, removed)?", key)):
        return ""
    if found[3]:
        return _("line {line}, removed").format(line=found[2])
    return (_("new line {line}") if found[1] else _("line {line}")).format(line=found[2])


def spelled(value: Any) -> str:
    """Return the value as exports and the history keep it, which is the same in every language."""
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat(" ")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Decimal):
        return f"{value:f}"
    return "" if value is None else str(value)
