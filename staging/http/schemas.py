"""What a kind's rows look like in JSON. A value of the wrong type is the sender's fault, and is refused."""

import json
import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

from ninja import Schema
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    create_model,
)
from pydantic import ValidationError as SchemaError

from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import storable
from staging.http.receiving import Message, fault
from staging.kinds import RegisteredKind, values
from staging.readers import Column, Limits

MOST_ROWS = 1000
MOST_BYTES = 5 * 1024 * 1024
_MOST_FAULTS = 50


class RowAnswer(Schema):
    id: int
    status: str
    replayed: bool


class Accepted(Schema):
    rows: list[RowAnswer]


class Reason(Schema):
    code: str
    message: str


class RowState(Schema):
    id: int
    status: str
    errors: list[Reason]
    waits_for: int | None = None


class Fault(Schema):
    row: int
    field: str
    message: str


class RefusalBody(Schema):
    model_config = ConfigDict(title="Refusal")

    detail: str
    errors: list[Fault] = []


def _storable_text(text: str) -> str:
    if storable(text, len(text)) != text:
        raise ValueError("holds a character that cannot be stored, such as NUL")
    return text


def _iso_text(value: object) -> object:
    if not (isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value)):
        raise ValueError("must be text in ISO 8601, such as 2026-03-31")
    return value


def _fitting(column: Column) -> AfterValidator:
    """Exact, where pydantic's own digit checks round to 28 places first."""

    def check(number: Decimal) -> Decimal:
        places = 20 if column.decimal_places is None else column.decimal_places
        if number and number.adjusted() >= (column.max_digits or 40) - places:
            raise ValueError("is too large")
        _, digits, exponent = number.as_tuple()
        if (excess := -int(exponent) - places) > 0 and any(digits[-excess:]):
            raise ValueError(f"has more than {places} decimals")
        return number or Decimal(0)

    return AfterValidator(check)


def _type_of(column: Column) -> Any:
    match column.type:
        case "money" | "decimal":
            return Annotated[Decimal, Field(allow_inf_nan=False), _fitting(column)]
        case "integer":
            return StrictInt
        case "boolean":
            return StrictBool
        case "date":
            return Annotated[date, BeforeValidator(_iso_text)]
        case "datetime":
            return Annotated[AwareDatetime, BeforeValidator(_iso_text)]
    length = Field(min_length=int(column.required), max_length=column.max_length or Limits().cell_length)
    return Annotated[StrictStr, length, AfterValidator(_storable_text)]


def row_schema(kind: RegisteredKind) -> type[BaseModel]:
    key = Column(name="idempotency_key", required=kind.code.requires_idempotency_key, max_length=200)
    fields: dict[str, Any] = {}
    for column in (*kind.columns, key):
        required = column.required and column.type != "currency"  # the project's setting may supply it
        fields[column.name] = (_type_of(column), ...) if required else (_type_of(column) | None, None)
    config = ConfigDict(extra="forbid", str_strip_whitespace=True, protected_namespaces=())
    return create_model(kind.model.__name__, __config__=config, **fields)


def parse(kind: RegisteredKind, schema: type[BaseModel], body: bytes) -> list[Message]:
    try:
        sent = json.loads(body, parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise Refusal(f"The body is not valid JSON: {storable(str(error), 200)}", code="malformed") from None
    rows = sent if isinstance(sent, list) else [sent]
    if len(rows) > MOST_ROWS:
        raise Refusal(f"A request holds at most {MOST_ROWS:,} rows, and this one has {len(rows):,}.", code="too_large")
    if not rows:
        raise Refusal("The request holds no rows.")
    messages, faults = [], []
    for index, row in enumerate(rows):
        try:
            content = schema.model_validate(row).model_dump()
        except SchemaError as error:
            faults += [fault(index, "".join(map(str, e["loc"][:1])), e["msg"]) for e in error.errors()[:_MOST_FAULTS]]
            continue
        messages.append(Message(content.pop("idempotency_key") or None, content))
        if kind.has_currency:
            money = {"amount": content["amount"], "currency": (content["currency"] or kind.default_currency).upper()}
            faults += [
                fault(index, p.field, p.message) for p in values.currency_problems(kind, money) if p.field == "amount"
            ]
    if faults:
        raise Refusal("Row {row}, {field}: {message}".format(**faults[0]), faults=faults[:_MOST_FAULTS])
    return messages


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return unique
