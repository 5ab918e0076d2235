"""The list action that erases personal data."""

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, pgettext

from batchjobs.kit.actors import Actor
from batchjobs.kit.admin import BaseAdmin, Question, refusals_shown
from staging.admin.actions import ReasonForm
from staging.erasing import erasure
from staging.kinds import RegisteredKind, Rows


class EraseAction(BaseAdmin):
    kind: RegisteredKind

    def has_erase_permission(self, request: HttpRequest) -> bool:
        return bool(self.kind.personal) and request.user.has_perm(erasure.PERMISSION)

    @admin.action(description=gettext_lazy("Erase personal data"), permissions=["erase"])
    def erase(self, request: HttpRequest, chosen: Rows) -> HttpResponse | None:
        by, fields = Actor.of(request.user), ", ".join(map(self.kind.label_of, self.kind.personal_fields))
        with refusals_shown(request):
            preview = erasure.erase(self.kind, chosen, "A preview.", by=by, dry_run=True)
            warning = _("This erases these fields, and cannot be undone: {fields}.").format(fields=fields)
            title, intro = pgettext("button", "Erase"), "\n".join([warning, *preview.in_words()])
            if not (question := Question(request, title, intro, about=chosen, form=ReasonForm)).is_confirmed:
                return self.ask(request, question)
            done = erasure.erase(self.kind, chosen, question.answers["reason"], by=by)
            messages.success(request, " ".join([_("Erased."), *done.in_words()]))
        return None
