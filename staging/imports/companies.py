"""Checking that the uploader of a file may see the company of each of its lines."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from batchjobs.kit import scopes
from batchjobs.kit.actors import Actor
from batchjobs.kit.refusals import Refusal
from staging.models import Import


class OtherCompany(Refusal):
    """The file has a line of a company that its uploader may not see. The original of such a file is not kept."""


def note(source: Import, first_lines: Iterable[tuple[str | None, int]], by: Actor) -> None:
    """Set the import's companies, or refuse the file if `by` may not see one of them.

    `first_lines` pairs each company with the number of a line that belongs to that company.
    """
    lines = [(company or scopes.UNKNOWN, line) for company, line in first_lines]
    foreign = {line: company for company, line in lines if not by.may_see([company])}
    if named := [line for line, company in foreign.items() if company != scopes.UNKNOWN]:
        refusal = _("Line {line} is of another company, so the file is refused.").format(line=min(named))
        own = scopes.in_words(by.companies or ())
        raise OtherCompany(
            # Translators: "Yours" are the companies that the user may see.
            " ".join([refusal, _("Yours: {companies}.").format(companies=own) if own else _("Yours: none.")])
        )
    if foreign:
        raise Refusal(_("Line {line} names no company that can be read.").format(line=min(foreign)))
    source.companies = sorted({company for company, _line in lines}) or None
