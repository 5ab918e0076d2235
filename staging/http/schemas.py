"""What a kind's rows look like in JSON. A value of the wrong type is the sender's fault, and is refused."""

import re
from collections.abc import Iterator
from dataclasses import replace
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

from batchjobs.extension.http import parse_json
from batchjobs.kit.refusals import Refusal
from batchjobs.kit.text import storable
from staging.conf import setting
from staging.http.receiving import Message, fault
from staging.kinds import RegisteredDocumentKind, RegisteredKind, values
from staging.readers import Column, Limits

MOST_ROWS = 1000
_MOST_FIELDS = 1600  # the most columns that a table can have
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
    line: int | None = None


class RowState(Schema):
    id: int
    status: str
    errors: list[Reason]
    waits_for: int | None = None
    result: Any = None


def _storable_text(text: str) -> str:
    if storable(text, len(text)) != text:
        raise ValueError("holds a character that cannot be stored, such as NUL")
    return text


def _iso_text(value: object) -> object:
    if not (isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value)):
        raise ValueError("must be text in ISO 8601, such as 2026-03-31")
    return value


def _fitting(column: Column) -> AfterValidator:
    """Return a validator of the column's digits and decimals. Pydantic's own checks would round to 28 digits first."""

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
    nested: dict[str, Any] = {}
    if isinstance(kind, RegisteredDocumentKind):
        columns = [replace(column, name=kind.line_fields[column.name].name) for column in kind.line_columns]
        line: Any = _schema(kind.line_model.__name__, columns, {})
        nested["lines"] = list[line], Field(min_length=1, max_length=setting("MAX_REQUEST_LINES"))
    return _schema(kind.model.__name__, [*kind.columns, key], nested)


def _schema(name: str, columns: list[Column], nested: dict[str, Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for column in columns:
        # A currency may be left out, because the project's setting may supply it.
        required = column.required and column.type != "currency"
        fields[column.name] = (_type_of(column), ...) if required else (_type_of(column) | None, None)
    config = ConfigDict(extra="forbid", str_strip_whitespace=True, protected_namespaces=())
    return create_model(name, __config__=config, **fields, **nested)


def described(schema: type[BaseModel]) -> dict[str, Any]:
    """Return the JSON schema for OpenAPI. The lines' schema is written in place, as a reference would not resolve."""
    whole = schema.model_json_schema()
    for line in whole.pop("$defs", {}).values():
        whole["properties"]["lines"]["items"] = line
    return whole


def parse(kind: RegisteredKind, schema: type[BaseModel], body: bytes) -> list[Message]:
    sent = parse_json(body)
    rows = sent if isinstance(sent, list) else [sent]
    _check_size(kind, rows)
    messages, faults = [], []
    for index, row in enumerate(rows):
        try:
            content = schema.model_validate(row).model_dump()
        except SchemaError as error:
            faults += [_fault_at(index, each["loc"], each["msg"]) for each in error.errors()[:_MOST_FAULTS]]
            if len(faults) >= _MOST_FAULTS:
                break
            continue
        messages.append(Message(content.pop("idempotency_key") or None, content))
        if kind.has_currency:
            faults += _excess_decimals(kind, index, content)
    if faults:
        line = f", line {faults[0]['line']}" if "line" in faults[0] else ""
        summary = f"Row {faults[0]['row']}{line}, {faults[0]['field']}: {faults[0]['message']}"
        raise Refusal(summary, faults=faults[:_MOST_FAULTS])
    return messages


def _check_size(kind: RegisteredKind, rows: list[Any]) -> None:
    if len(rows) > MOST_ROWS:
        raise Refusal(f"A request holds at most {MOST_ROWS:,} rows, and this one has {len(rows):,}.", code="too_large")
    if not rows:
        raise Refusal("The request holds no rows.")
    nested = (row.get("lines") for row in rows if isinstance(row, dict) and isinstance(kind, RegisteredDocumentKind))
    _check_number_of_fields(rows)
    if (lines := sum(len(each) for each in nested if isinstance(each, list))) > (most := setting("MAX_REQUEST_LINES")):
        raise Refusal(f"A request holds at most {most:,} lines, and this one has {lines:,}.", code="too_large")


def _check_number_of_fields(rows: list[Any]) -> None:
    """Refuse a flood of unknown fields before the schema makes an error, with a copy of the input, for each."""
    for index, row in enumerate(rows):
        lines = row.get("lines") if isinstance(row, dict) else None
        for part in (row, *(lines if isinstance(lines, list) else ())):
            if isinstance(part, dict) and len(part) > _MOST_FIELDS:
                raise Refusal(
                    f"Row {index} has a part with {len(part):,} fields. No kind has more than {_MOST_FIELDS:,}."
                )


def _fault_at(row: int, place: tuple[Any, ...], message: str) -> dict[str, Any]:
    match place:
        case ("lines", int(index), *within):
            return fault(row, str(within[0]) if within else "lines", message, line=index + 1)
    return fault(row, "".join(map(str, place[:1])), message)


def _excess_decimals(kind: RegisteredKind, index: int, content: dict[str, Any]) -> Iterator[dict[str, Any]]:
    currency = (content["currency"] or kind.default_currency).upper()
    if kind.has_amount:
        yield from (
            fault(index, p.field, p.message) for p in values.too_precise({"amount": content["amount"]}, currency)
        )
    elif isinstance(kind, RegisteredDocumentKind):
        for number, line in enumerate(content["lines"], start=1):
            amounts = {field.name: line[field.name] for field in kind.money_fields.values()}
            yield from (fault(index, p.field, p.message, number) for p in values.too_precise(amounts, currency))
