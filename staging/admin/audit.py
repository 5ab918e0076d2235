from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern
from django.utils import timezone

from batchjobs.kit.admin import GET, BaseAdmin, TypedForm, refusals_shown
from staging.admin.actions import download
from staging.reports import audit


class PeriodForm(TypedForm):
    start = forms.DateField(label="From", initial=lambda: timezone.localdate().replace(day=1))
    end = forms.DateField(label="To", initial=timezone.localdate)

    def clean(self) -> None:
        if not self.errors and self.cleaned_data["end"] < self.cleaned_data["start"]:
            raise ValidationError("A period cannot end before it starts.")


class AuditTrail(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("audit-trail/", self.audit_view, "audit_trail", "view_audittrail", GET), *super().get_urls()]

    def audit_view(self, request: HttpRequest) -> HttpResponseBase:
        if (form := PeriodForm(request.GET or None)).is_valid():
            start, end = form.cleaned_data["start"], form.cleaned_data["end"]
            extension = "xlsx" if request.GET.get("format") == "xlsx" else "csv"
            with refusals_shown(request):
                return download(f"audit-trail-{start}-{end}", audit.trail(start, end, request.user), extension)
        return self.page(request, "staging/audit_trail.html", "Audit trail", form=form, forms=[form])
