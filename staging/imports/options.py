from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from django.core.exceptions import ValidationError

from batchjobs.kit.refusals import blamed_on
from staging.conf import setting
from staging.kinds import RegisteredKind
from staging.readers import Limits, ReadOptions, currency_digits

# These belong to one file, so a profile does not keep them.
_OF_ONE_FILE = ("posting_date", "expect_lines", "expect_total", "again", "accept_lost_zeros")


@dataclass(kw_only=True)
class ImportOptions:
    """The options of `staging_import` and of the upload page, as JSON values."""

    mapping: dict[str, str] = field(default_factory=dict)
    currency: str = ""
    posting_date: str = ""
    group_lines: bool = False
    flags: list[str] = field(default_factory=list)
    date_order: str = ""
    decimal_mark: str = ""
    encoding: str = ""
    sheet: str = ""
    expect_lines: int | None = None
    expect_total: str = ""
    again: bool = False
    accept_lost_zeros: bool = False

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{option.name: stored[option.name] for option in fields(cls) if option.name in stored})

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def as_profile(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in _OF_ONE_FILE}

    def check(self, kind: RegisteredKind) -> None:
        unfit = [flag for flag in self.flags if flag not in kind.code.import_flags]
        unfit += [name for name in options_not_for(kind) if getattr(self, name)]
        if unfit:
            raise ValidationError(f"{flag_for(unfit[0])} does not apply to {kind}.")
        if self.posting_date:
            with blamed_on(f"The posting date {self.posting_date}"):
                kind.fields["posting_date"].clean(self.posting_date, None)
        if self.currency and currency_digits(self.currency.upper()) is None:
            raise ValidationError(f"“{self.currency}” is not a currency code. Use one such as EUR.")

    def for_reader(self, kind: RegisteredKind) -> ReadOptions:
        return ReadOptions(
            mapping=self.mapping,
            currency=self.currency.upper(),
            fallback_currency=kind.default_currency,
            date_order=self.date_order,
            decimal_mark=self.decimal_mark,
            encoding=self.encoding,
            sheet=self.sheet,
            limits=Limits(file_bytes=setting("MAX_FILE_BYTES")),
        )


def options_not_for(kind: RegisteredKind) -> list[str]:
    applies = {
        "group_lines": kind.defines("document_key"),
        "posting_date": "posting_date" in kind.fields,
        "expect_total": kind.has_money,
    }
    return [name for name, it_applies in applies.items() if not it_applies]


def flag_for(option: str) -> str:
    return f"--{option.replace('_', '-')}"
