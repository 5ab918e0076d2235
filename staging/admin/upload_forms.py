from typing import Any

from django import forms

from staging.admin.filters import DATE
from staging.imports.options import ImportOptions, options_not_for
from staging.imports.originals import check_size
from staging.kinds import RegisteredKind
from staging.models import Import, ImportProfile

_NOT_READ = "(none)"


class UploadForm(forms.Form):
    kind = forms.ChoiceField()
    file = forms.FileField(
        help_text="CSV, TSV, XLSX or XLS. Nothing is staged until you have seen the preview and confirmed."
    )
    profile = forms.ModelChoiceField(
        ImportProfile.objects.all(), required=False, help_text="Columns and options saved from an earlier upload."
    )

    def __init__(self, *args: Any, kinds: list[RegisteredKind], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["kind"] = forms.ChoiceField(choices=[(kind.name, kind.label) for kind in kinds])

    def clean_file(self) -> Any:
        check_size(self.cleaned_data["file"].size)
        return self.cleaned_data["file"]

    def clean(self) -> None:
        if (profile := self.cleaned_data.get("profile")) and profile.kind != self.cleaned_data.get("kind"):
            self.add_error("profile", f"This profile is for {profile.kind}.")


class OptionsForm(forms.Form):
    """The options of `staging_import`. Each help text names its flag, which is what a refusal speaks of."""

    legend = "Columns and options"

    currency = forms.CharField(required=False, max_length=3, help_text="For rows without one. (--currency)")
    posting_date = forms.DateField(required=False, widget=DATE, help_text="For rows without one. (--posting-date)")
    group_lines = forms.BooleanField(required=False, help_text="Add up the lines of each document. (--group-lines)")
    date_order = forms.ChoiceField(
        required=False,
        choices=[("", "From the file"), ("dmy", "Day first"), ("mdy", "Month first")],
        help_text="(--date-order)",
    )
    decimal_mark = forms.ChoiceField(
        required=False, choices=[("", "From the file"), (".", "Point"), (",", "Comma")], help_text="(--decimal-mark)"
    )
    encoding = forms.CharField(
        required=False, max_length=40, help_text="If it is not UTF-8, UTF-16 or Windows-1252. (--encoding)"
    )
    sheet = forms.CharField(required=False, max_length=100, help_text="(--sheet)")
    expect_lines = forms.IntegerField(label="Expected lines", required=False, min_value=0, help_text="(--expect-lines)")
    expect_total = forms.DecimalField(
        label="Expected total", required=False, max_digits=25, help_text="(--expect-total)"
    )
    again = forms.BooleanField(
        label="Import it again", required=False, help_text="If this file was imported before. (--again)"
    )
    accept_lost_zeros = forms.BooleanField(
        required=False, help_text="Let 00042 become 42, which is usually a spreadsheet's doing. (--accept-lost-zeros)"
    )
    profile_name = forms.CharField(
        label="Save as profile",
        required=False,
        max_length=100,
        help_text="For later uploads, and for staging_import --profile.",
    )

    def __init__(self, data: Any, kind: RegisteredKind, source: Import, user: Any) -> None:
        options, matches = ImportOptions.from_json(source.options), source.found.mapping if source.found else {}
        chosen = {f"map_{name}": header or _NOT_READ for name, header in options.mapping.items()}
        super().__init__(data, initial=options.as_json() | chosen | {f"flag_{flag}": True for flag in options.flags})
        self._kind, self._user = kind, user
        # On one line, since a browser would change a line break in the value that it sends.
        offered = (" ".join(header.split()) for header in (*source.headers, *options.mapping.values()))
        headers = list(filter(None, dict.fromkeys(offered)))
        for column in kind.columns:
            matched = matches.get(column.name)
            automatic = f"Matched: {matched}" if matched and column.name not in options.mapping else "By its header"
            choices = [("", automatic), *((header, header) for header in headers)]
            if not column.required:
                choices.append((_NOT_READ, "Do not read"))
            label = f"{str(kind.fields[column.name].verbose_name).capitalize()} column"
            self.fields[f"map_{column.name}"] = forms.ChoiceField(label=label, choices=choices, required=False)
        for flag, text in kind.flags_for(user).items():
            self.fields[f"flag_{flag}"] = forms.BooleanField(
                label=flag.replace("_", " ").capitalize(), help_text=text, required=False
            )
        for name in options_not_for(kind):
            del self.fields[name]
        if not kind.has_currency:
            del self.fields["currency"]
        if not (source.mends or options.accept_lost_zeros):
            del self.fields["accept_lost_zeros"]
        if not user.has_perm("staging.add_importprofile"):
            del self.fields["profile_name"]
        self.order_fields([name for name in self.fields if name.startswith(("map_", "flag_"))])

    def clean(self) -> None:
        """Profiles are shared, so one is replaced only after a question."""
        name = self.cleaned_data.get("profile_name")
        other = ImportProfile.objects.filter(kind=self._kind.name, name=name).first()
        if (
            self.errors
            or not other
            or ImportOptions.from_json(other.options).as_profile() == self.options().as_profile()
        ):
            return
        if not self._user.has_perm("staging.change_importprofile"):
            self.add_error("profile_name", "Another profile has this name. Choose another.")
            return
        # The box holds the name, so that a tick for one profile cannot replace another.
        self.fields["replace_profile"] = forms.CharField(
            label="Replace it", required=False, widget=forms.CheckboxInput({"value": name}, lambda value: False)
        )
        if self.data.get("replace_profile") != name:
            self.add_error("profile_name", f"There is a profile “{name}” with other options. Replace it for everyone?")

    def options(self) -> ImportOptions:
        data = self.cleaned_data
        mapping = {name: header for name in self._kind.fields if (header := data[f"map_{name}"])}
        return ImportOptions.from_json(
            data
            | {name: "" if data.get(name) is None else str(data[name]) for name in ("posting_date", "expect_total")}
            | {"mapping": {name: "" if header == _NOT_READ else header for name, header in mapping.items()}}
            | {"flags": sorted(flag for flag in self._kind.code.import_flags if data.get(f"flag_{flag}"))}
        )
