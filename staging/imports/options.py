from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.utils.text import capfirst

from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import blamed_on
from batchjobs.kit.scopes import within_reach
from batchjobs.kit.text import spaced
from staging.conf import setting
from staging.kinds import RegisteredDocumentKind, RegisteredKind
from staging.models import Import, ImportStatus
from staging.readers import Limits, Proposal, ReadOptions, currency_digits

# These options describe one particular file, so a profile does not keep them.
_OF_ONE_FILE = ("posting_date", "expect_lines", "expect_rows", "expect_total", "again", "accept_lost_zeros")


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
    sign: str = ""
    scale: str = ""
    skip: list[str] = field(default_factory=list)
    no_header: bool = False
    fill_down: list[str] = field(default_factory=list)
    expect_lines: int | None = None
    expect_rows: int | None = None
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

    def in_words(self, kind: RegisteredKind | None) -> list[str]:
        """Describe each option that is set."""
        label = kind.label_of if kind else str
        said = [
            f"{capfirst(label(name))} from the column “{header}”" for name, header in self.mapping.items() if header
        ]
        said += [f"{capfirst(label(name))} is not read" for name, header in self.mapping.items() if not header]
        said += [f"{capfirst(label(name))} is filled down" for name in self.fill_down]
        said += [f"Lines to skip: {rule}" for rule in self.skip]
        said += [capfirst(spaced(flag)) for flag in self.flags]
        for name, value in self.as_json().items():
            if not isinstance(value, list | dict) and value not in ("", None) and value is not False:
                said.append(capfirst(spaced(name)) + ("" if value is True else f": {value}"))
        return said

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

    def for_reader(self, kind: RegisteredKind, deadline: float, by: Actor) -> ReadOptions:
        return ReadOptions(
            mapping=self.mapping,
            currency=self.currency.upper(),
            fallback_currency=kind.default_currency,
            date_order=self.date_order,
            decimal_mark=self.decimal_mark,
            encoding=self.encoding,
            sheet=self.sheet,
            sign=self.sign,
            scale=self.scale,
            skip=self.skip,
            has_control_total=bool(self.expect_total),
            has_control_count=self.expect_lines is not None or self.expect_rows is not None,
            clues=kind.clues,
            no_header=self.no_header,
            fill_down=self.fill_down,
            group_lines=self.group_lines,
            nested_lines=isinstance(kind, RegisteredDocumentKind),
            recall=partial(_confirmed_for, kind, by),
            deadline=deadline,
            limits=Limits(file_bytes=setting("MAX_FILE_BYTES")),
        )


def _confirmed_for(kind: RegisteredKind, by: Actor, headers: list[str]) -> Proposal:
    """Propose the options of the latest import with these headers that has been neither withdrawn nor reversed."""
    same = Import.objects.filter(kind=kind.name, headers=headers, status=ImportStatus.STAGED, reversed=False)
    if not (latest := within_reach(same, by).only("file_name", "options").order_by("id").last()):
        return Proposal()
    options = ImportOptions.from_json(latest.options)
    mapping = {
        name: options.mapping[name] for name in (each.name for each in kind.file_columns) if name in options.mapping
    }
    return Proposal(
        mapping, options.fill_down, sign=options.sign, scale=options.scale, skip=options.skip, origin=str(latest)
    )


def options_not_for(kind: RegisteredKind) -> list[str]:
    applies = {
        "group_lines": kind.defines("document_key") and not isinstance(kind, RegisteredDocumentKind),
        "expect_rows": kind.defines("document_key") or isinstance(kind, RegisteredDocumentKind),
        "posting_date": "posting_date" in kind.fields,
        "expect_total": kind.has_money,
        "sign": kind.has_money,
        "scale": kind.has_money,
    }
    return [name for name, it_applies in applies.items() if not it_applies]


def flag_for(option: str) -> str:
    return f"--{option.replace('_', '-')}"
