"""The pages of records that rows name by a code: vendors, accounts, locations and production orders."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.utils.translation import gettext as _

from staging.admin.mend_links import MendsErrors
from staging.ledger import master_data


class MasterDataAdmin(MendsErrors):
    code_field: str
    # These fields cannot change once the record has postings. A new code would move the postings, even in closed
    # periods.
    fixed_by_postings: tuple[str, ...]

    def has_postings(self, record: Any) -> bool:
        raise NotImplementedError

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return list(self.fixed_by_postings) if obj and self.has_postings(obj) else []

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        model_admin, fixed = self, self.get_readonly_fields(request, obj)

        class Form(super().get_form(request, obj, change, **kwargs)):  # type: ignore[misc]
            def clean(self) -> None:
                super().clean()
                model_admin.refuse_twin(self)
                for name in fixed:  # The page may have been opened before the first posting.
                    if self.data.get(name) not in (None, str(obj.serializable_value(name))):
                        # Translators: The field is an account, a number, a code or an item. Set its name off.
                        refusal = _("“{record}” has postings now, so its {field} stays. Nothing was saved.")
                        raise ValidationError(refusal.format(record=obj, field=obj._meta.get_field(name).verbose_name))

        return Form

    def refuse_twin(self, form: Any) -> None:
        """Add an error if the new code differs from a stored one only in case or spacing."""
        name = self.code_field
        if name in form.changed_data and (code := form.cleaned_data.get(name)):
            for twin in master_data.twins(self.model, name, [code], apart_from=form.instance.pk).values():
                form.add_error(
                    name, _("There is {code} already, which differs only in case or spacing.").format(code=twin)
                )
