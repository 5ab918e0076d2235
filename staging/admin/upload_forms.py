from dataclasses import replace
from decimal import Decimal
from itertools import zip_longest
from typing import Any, cast

from django import forms
from django.utils.text import capfirst
from django.utils.translation import gettext, pgettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import TypedForm
from staging.admin.row_forms import amount_field
from staging.imports.options import ImportOptions, label_for, options_not_for
from staging.imports.originals import check_size
from staging.kinds import RegisteredKind
from staging.models import Import, ImportProfile
from staging.readers import Proposal

_NOT_READ = "(none)"
_NO_SIGN = "none"


class UploadForm(forms.Form):
    kind = forms.ChoiceField(label=_("Kind"))
    file = forms.FileField(
        label=_("File"),
        help_text=_(
            "CSV, Excel or JSON. For invoices, also an e-invoice or a ZIP of them. "
            "Nothing is staged until you have seen the preview and confirmed."
        ),
    )
    profile = forms.ModelChoiceField(
        ImportProfile.objects.all(),
        label=_("Profile"),
        required=False,
        help_text=_("Columns and options saved from an earlier upload."),
    )

    def __init__(self, *args: Any, kinds: list[RegisteredKind], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["kind"] = forms.ChoiceField(label=_("Kind"), choices=[(kind.name, kind.label) for kind in kinds])

    def clean_file(self) -> Any:
        check_size(self.cleaned_data["file"].size)
        return self.cleaned_data["file"]

    def clean(self) -> None:
        if (profile := self.cleaned_data.get("profile")) and profile.kind != self.cleaned_data.get("kind"):
            self.add_error("profile", gettext("This profile is for {kind}.").format(kind=profile.kind))


class OptionsForm(TypedForm):
    """The options of `staging_import`. A proposal is filled in, and counts once the form is sent."""

    no_header = forms.BooleanField(label=_("No header"), required=False, help_text=_("The first line is data."))
    # Translators: This labels the columns in which an empty cell takes the value above it.
    fill_down = forms.MultipleChoiceField(
        label=_("Fill down"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_("An empty cell takes the value above it."),
    )
    # Translators: This is the column that says whether an amount is positive or negative.
    sign = forms.ChoiceField(label=_("Sign column"), required=False, help_text=_("Such as Debit/Credit."))
    sign_value = forms.CharField(
        label=_("Negative when"),
        required=False,
        help_text=_("The values that make an amount negative, with commas between."),
    )
    scale = forms.ChoiceField(
        required=False,
        choices=[
            ("", _("From the file")),
            ("1", _("As they stand")),
            ("-1", _("With their signs turned")),
            ("0.01", _("In cents")),
            ("1000", _("In thousands")),
            ("1000000", _("In millions")),
        ],
        label=_("Amounts are read"),
    )
    skip = forms.CharField(
        label=_("Lines to skip"),
        required=False,
        widget=forms.Textarea({"rows": 2}),
        # Translators: The word "none" is typed as it is, so it stays in English.
        help_text=_(
            "One rule on each line, such as Status=Void. Write none to post lines that look void or like totals."
        ),
    )
    currency = forms.CharField(label=_("Currency"), required=False, max_length=3, help_text=_("For rows without one."))
    posting_date = forms.DateField(label=_("Posting date"), required=False, help_text=_("For rows without one."))
    # Translators: "Group" is a verb here.
    group_lines = forms.BooleanField(
        label=_("Group lines"), required=False, help_text=_("Add up the lines of each document.")
    )
    # Translators: This is the order of the day and the month in a date.
    date_order = forms.ChoiceField(
        label=_("Date order"),
        required=False,
        choices=[("", _("From the file")), ("dmy", _("Day first")), ("mdy", _("Month first"))],
    )
    decimal_mark = forms.ChoiceField(
        label=_("Decimal mark"),
        required=False,
        choices=[
            ("", _("From the file")),
            (".", pgettext_lazy("decimal mark", "Point")),
            (",", pgettext_lazy("decimal mark", "Comma")),
        ],
    )
    encoding = forms.CharField(
        label=_("Encoding"), required=False, max_length=40, help_text=_("If it is not UTF-8, UTF-16 or Windows-1252.")
    )
    # Translators: This is a sheet of a workbook.
    sheet = forms.CharField(label=_("Sheet"), required=False, max_length=100)
    expect_lines = forms.IntegerField(label=_("Expected lines"), required=False, min_value=0)
    expect_rows = forms.IntegerField(label=_("Expected documents"), required=False, min_value=0)
    expect_total = amount_field(forms.DecimalField(label=_("Expected total"), required=False, max_digits=25))
    again = forms.BooleanField(
        label=_("Import it again"), required=False, help_text=_("If this file was imported before.")
    )
    accept_lost_zeros = forms.BooleanField(
        label=_("Accept lost zeros"),
        required=False,
        help_text=_("Let 00042 become 42, or 3-4 become 04-Mar, which is usually a spreadsheet's doing."),
    )
    profile_name = forms.CharField(
        label=_("Save as profile"), required=False, max_length=100, help_text=_("For later uploads and commands.")
    )

    def __init__(self, data: Any, kind: RegisteredKind, source: Import, by: Actor) -> None:
        options, self._kind, self._by = _with_proposal(source), kind, by
        sign, _equals, sign_value = options.sign.rpartition("=")
        initial = options.as_json() | {"sign": _one_line(sign) or sign_value, "sign_value": sign and sign_value}
        initial["skip"] = "\n".join(options.skip)
        initial["expect_total"] = options.expect_total and Decimal(options.expect_total)
        initial |= {f"map_{name}": _one_line(header) or _NOT_READ for name, header in options.mapping.items()}
        super().__init__(data, initial=initial | {f"flag_{flag}": True for flag in options.flags})
        self._add_columns(source, options, _columns(source, [*options.mapping.values(), sign]))
        for flag, text in kind.flags_for(by).items():
            self.fields[f"flag_{flag}"] = forms.BooleanField(label=label_for(flag), help_text=text, required=False)
        unfit = {
            "sign_value": not kind.has_money,
            "currency": not kind.has_currency,
            "accept_lost_zeros": not (source.mends or options.accept_lost_zeros),
            "profile_name": not by.may("staging.add_importprofile"),
        }
        for name in [*options_not_for(kind), *filter(unfit.get, unfit)]:
            del self.fields[name]
        self.order_fields([name for name in self.fields if name.startswith(("map_", "flag_"))])

    def _add_columns(self, source: Import, options: ImportOptions, columns: list[tuple[str, str]]) -> None:
        matches, fields = source.found.mapping if source.found else {}, self.fields
        labels = {column.name: capfirst(self._kind.label_of(column.name)) for column in self._kind.file_columns}
        for column in self._kind.file_columns:
            matched = matches.get(column.name)
            is_matched = matched and column.name not in options.mapping
            automatic = gettext("Matched: {header}").format(header=matched) if is_matched else gettext("By its header")
            choices = [("", automatic), *columns, *([] if column.required else [(_NOT_READ, _("Do not read"))])]
            # Translators: This labels the choice of the file's column for a field, as in "Amount column".
            label = gettext("{field} column").format(field=labels[column.name])
            fields[f"map_{column.name}"] = forms.ChoiceField(label=label, choices=choices, required=False)
        fillable = [(column.name, labels[column.name]) for column in self._kind.file_columns if column.type != "money"]
        cast(forms.ChoiceField, fields["fill_down"]).choices = fillable
        without_column = [("", gettext("From the file")), (_NO_SIGN, pgettext("no column", "None"))]
        cast(forms.ChoiceField, fields["sign"]).choices = [*without_column, *columns]

    def clean(self) -> None:
        """Check the sign column, and ask before replacing a profile, because all users share profiles."""
        if self.cleaned_data.get("sign_value") and self.cleaned_data.get("sign") in ("", _NO_SIGN):
            self.add_error("sign", _("Choose the column that holds this value."))
        name = self.cleaned_data.get("profile_name")
        other = ImportProfile.objects.filter(kind=self._kind.name, name=name).first()
        if (
            self.errors
            or not other
            or ImportOptions.from_json(other.options).as_profile() == self.options().as_profile()
        ):
            return
        if not self._by.may("staging.change_importprofile"):
            self.add_error("profile_name", _("Another profile has this name. Choose another."))
            return
        # The checkbox's value is the profile's name, so that a tick for one profile cannot replace another.
        self.fields["replace_profile"] = forms.CharField(
            label=_("Replace it"), required=False, widget=forms.CheckboxInput({"value": name}, lambda value: False)
        )
        if self.data.get("replace_profile") != name:
            question = gettext("There is a profile “{name}” with other options. Replace it for everyone?")
            self.add_error("profile_name", question.format(name=name))

    def options(self) -> ImportOptions:
        data = self.cleaned_data
        mapping = {each.name: header for each in self._kind.file_columns if (header := data[f"map_{each.name}"])}
        sign = data.get("sign", "")
        return ImportOptions.from_json(
            data
            | {name: "" if data.get(name) is None else str(data[name]) for name in ("posting_date", "expect_total")}
            | {"mapping": {name: "" if header == _NOT_READ else header for name, header in mapping.items()}}
            | {"skip": [rule.strip() for rule in data["skip"].splitlines() if rule.strip()]}
            | {"flags": sorted(flag for flag in self._kind.code.import_flags if data.get(f"flag_{flag}"))}
            | {"sign": sign if sign in ("", _NO_SIGN) else f"{sign}={data['sign_value']}"}
        )


def _with_proposal(source: Import) -> ImportOptions:
    options, proposal = ImportOptions.from_json(source.options), Proposal(**source.proposal or {})
    return replace(
        options,
        mapping=options.mapping | proposal.mapping,
        fill_down=options.fill_down + proposal.fill_down,
        sign=options.sign or proposal.sign,
        scale=options.scale or proposal.scale,
        skip=options.skip + proposal.skip,
        no_header=options.no_header or proposal.no_header,
    )


def _columns(source: Import, chosen: list[str]) -> list[tuple[str, str]]:
    """The choices of columns: the file's own, each with its first value, and any others that the options name."""
    values = dict(zip_longest(source.headers, source.first_values, fillvalue=""))
    offered = {_one_line(header): values.get(header) for header in (*source.headers, *chosen) if header.strip()}
    return [(header, f"{header} ({value})" if value else header) for header, value in offered.items()]


def _one_line(header: str) -> str:
    """Put a header on one line, because a browser would change a line break in the value that it sends."""
    return " ".join(header.split())
