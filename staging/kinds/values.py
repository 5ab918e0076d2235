"""Judging values that have been read, by the rules of the kind's model. Files, HTTP and corrections share this."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from django.core import validators
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, models
from django.db.models.expressions import Combinable
from django.db.models.functions import Cast
from django.db.models.sql import Query
from django.utils import timezone

from staging.kinds import RegisteredKind, money
from staging.models.row import is_text
from staging.readers import Problem, currency_digits

# The reader has seen to these already.
_SIZE_RULES = (validators.MaxLengthValidator, validators.DecimalValidator)


def default_of(field: Any) -> Any:
    """What an empty cell or an omitted key stands for."""
    if field.has_default():
        return field.get_default()
    if isinstance(field.db_default, Combinable):
        query = Query(None)
        query.add_annotation(Cast(field.db_default, field), "value")
        return next(query.get_compiler(DEFAULT_DB_ALIAS).results_iter())[0]
    if field.db_default is not models.NOT_PROVIDED:
        return field.db_default
    return "" if is_text(field) and not field.null else None


def default_varies(field: Any) -> bool:
    return callable(field.default) if field.has_default() else isinstance(field.db_default, Combinable)


def judge_for(field: Any) -> Callable[[Any], Any] | None:
    """A function that returns the value to store or a Problem; or None, if every readable value will do."""
    rules = [rule for rule in field.validators if not isinstance(rule, _SIZE_RULES)]
    if not (rules or field.choices or isinstance(field, models.UUIDField | models.TimeField | models.FloatField)):
        return None

    @lru_cache(maxsize=4096)
    def judge(value: Any) -> Any:
        try:
            return field.clean(_choice_meant(field, value), None)
        except ValidationError as error:
            return Problem(
                field.name, str(value), f"{field.verbose_name.capitalize()} “{value}”: {' '.join(error.messages)}"
            )

    return judge


def _choice_meant(field: Any, value: Any) -> Any:
    """People type a choice's label as often as its key, and in any case."""
    if not field.choices or any(key == value for key, _ in field.flatchoices):
        return value
    typed = str(value).casefold()
    meant = [key for key, label in field.flatchoices if typed in (str(key).casefold(), str(label).casefold())]
    return meant[0] if len(meant) == 1 else value


def currency_problems(kind: RegisteredKind, values: Mapping[str, Any]) -> Iterator[Problem]:
    if not kind.has_currency:
        return
    currency, amount = values["currency"] or "", values["amount"]
    if (digits := currency_digits(currency)) is None:
        why = f"“{currency}” is not a currency code." if currency else "No currency is given."
        yield Problem("currency", currency, f"{why} Use one such as EUR.")
    elif amount is not None and amount != amount.quantize(Decimal(1).scaleb(-digits)):
        yield Problem(
            "amount", str(amount), f"The amount {amount:f} has more decimals than the {digits} of {currency}."
        )


def tidy(kind: RegisteredKind, row: Any, name: str) -> Any:
    """The field's value, without the trailing zeros that its column adds."""
    value = getattr(row, name)
    if not isinstance(value, Decimal):
        return value
    if name == "amount":
        return money.exact(value, row.currency if kind.has_currency else "")
    return Decimal(f"{value.normalize():f}")


def shown(kind: RegisteredKind, row: Any, name: str) -> str:
    return spelled(tidy(kind, row, name))


def spelled(value: Any) -> str:
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat(" ")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)
