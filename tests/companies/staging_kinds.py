from staging.api import DocumentKind, RowError, register
from tests.companies import KINDS
from tests.companies.models import StagedBill, StagedClaim, StagedClaimLine  # noqa: F401 (the manual's code uses it)

exec(KINDS.replace("from .models", "# from .models"))


@register(scope_field="company")
class Claims(DocumentKind):
    name, model, line_model, key = "claims", StagedClaim, StagedClaimLine, ("number",)

    def post(self, row):
        for line in row.lines.all():
            if line.amount < 0:
                raise RowError("NEGATIVE", f"{line.text} is negative", line=line)
