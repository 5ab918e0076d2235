"""What all our admin pages share."""

from batchjobs.kit.admin.base import (
    FORM,
    GET,
    POST,
    BaseAdmin,
    ModelForm,
    ReadOnlyAdmin,
    answers,
    refusals_shown,
    report,
)

__all__ = ["FORM", "GET", "POST", "BaseAdmin", "ModelForm", "ReadOnlyAdmin", "answers", "refusals_shown", "report"]
