from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import pgettext, pgettext_lazy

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
_LABELS = {
    "currency": pgettext_lazy("import option", "Currency"),
    "posting_date": pgettext_lazy("import option", "Posting date"),
    "group_lines": pgettext_lazy("import option", "Group lines"),
    "date_order": pgettext_lazy("import option", "Date order"),
    "decimal_mark": pgettext_lazy("import option", "Decimal mark"),
    "encoding": pgettext_lazy("import option", "Encoding"),
    "sheet": pgettext_lazy("import option", "Sheet"),
    "sign": pgettext_lazy("import option", "Sign"),
    "scale": pgettext_lazy("import option", "Scale"),
    "skip": pgettext_lazy("import option", "Skip"),
    "no_header": pgettext_lazy("import option", "No header"),
    "fill_down": pgettext_lazy("import option", "Fill down"),
    "expect_lines": pgettext_lazy("import option", "Expect lines"),
    "expect_rows": pgettext_lazy("import option", "Expect rows"),
    "expect_total": pgettext_lazy("import option", "Expect total"),
    "again": pgettext_lazy("import option", "Again"),
    "accept_lost_zeros": pgettext_lazy("import option", "Accept lost zeros"),
}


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
            _("{field} from the column “{column}”").format(field=capfirst(label(name)), column=header)
            for name, header in self.mapping.items()
            if header
        ]
        said += [
            _("{field} is not read").format(field=capfirst(label(name)))
            for name, header in self.mapping.items()
            if not header
        ]
        # Translators: To fill down is to repeat a value in the empty cells below it.
        said += [_("{field} is filled down").format(field=capfirst(label(name))) for name in self.fill_down]
        said += [_("Lines to skip: {rule}").format(rule=rule) for rule in self.skip]
        said += [label_for(flag) for flag in self.flags]
        for name, value in self.as_json().items():
            if not isinstance(value, list | dict) and value not in ("", None) and value is not False:
                said.append(label_for(name) + ("" if value is True else f": {value}"))
        return said

    def check(self, kind: RegisteredKind) -> None:
        unfit = [flag for flag in self.flags if flag not in kind.code.import_flags]
        unfit += [name for name in options_not_for(kind) if getattr(self, name)]
        if unfit:
            # Translators: {kind} is the name of a kind of staged rows.
            raise ValidationError(_("{option} does not apply to {kind}.").format(option=flag_for(unfit[0]), kind=kind))
        if self.posting_date:
            # Translators: A colon and an error follow this.
            with blamed_on(_("The posting date {date}").format(date=self.posting_date)):
                kind.fields["posting_date"].clean(self.posting_date, None)
        if self.currency and currency_digits(self.currency.upper()) is None:
            raise ValidationError(
                _("“{value}” is not a currency code. Use one such as EUR.").format(value=self.currency)
            )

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


def label_for(option: str) -> str:
    """Return what pages call an option. A kind's own flag goes by its name, which the kind's app may translate."""
    return str(_LABELS.get(option) or pgettext("import option", capfirst(spaced(option))))
