"""The companies of a file's lines, which its uploader must all be able to see."""

from collections.abc import Iterable

from batchjobs.kit import scopes
from batchjobs.kit.refusals import Refusal
from staging.models import Import


class OtherCompany(Refusal):
    """Such a file is not kept."""


def note(source: Import, first_lines: Iterable[tuple[str | None, int]], by: object) -> None:
    """`first_lines` has each company with a line that is of it."""
    lines = [(company or scopes.UNKNOWN, line) for company, line in first_lines]
    foreign = {line: company for company, line in lines if not scopes.may_see(by, [company])}
    if named := [line for line, company in foreign.items() if company != scopes.UNKNOWN]:
        own = scopes.in_words(scopes.companies_of(by) or ()) or "none"
        raise OtherCompany(f"Line {min(named)} is of another company, so the file is refused. Yours: {own}.")
    if foreign:
        raise Refusal(f"Line {min(foreign)} names no company that can be read.")
    source.companies = sorted({company for company, _ in lines}) or None
