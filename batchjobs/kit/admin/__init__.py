"""What all our admin pages share."""

from batchjobs.kit.admin.base import FORM, GET, POST, BaseAdmin, BaseInline, ReadOnlyAdmin, refusals_shown, report
from batchjobs.kit.admin.forms import (
    CommentForm,
    KeepsOthersChanges,
    ModelForm,
    MomentField,
    SpanField,
    is_changed,
)
from batchjobs.kit.admin.links import may_open
from batchjobs.kit.admin.once import once
from batchjobs.kit.admin.questions import Question, not_newer, sent_number
from batchjobs.kit.admin.typed_fields import TypedForm, as_typed

__all__ = [
    "FORM",
    "GET",
    "POST",
    "BaseAdmin",
    "BaseInline",
    "CommentForm",
    "KeepsOthersChanges",
    "ModelForm",
    "MomentField",
    "Question",
    "ReadOnlyAdmin",
    "SpanField",
    "TypedForm",
    "as_typed",
    "is_changed",
    "may_open",
    "not_newer",
    "once",
    "refusals_shown",
    "report",
    "sent_number",
]
