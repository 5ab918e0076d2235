"""Read the manual's examples. A `page` is a file under docs/, or one section of it, as in "night.md#a-chain"."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def sections(text):
    """Return each heading's anchor with its text, which includes its subsections."""
    # Blocks of code are matched too, so that their comments are not taken for headings.
    headings = [found for found in re.finditer(r"^```.*?^```|^(#+) ([^\n]*)", text, re.M | re.S) if found[1]]
    by_anchor = {}
    for place, heading in enumerate(headings):
        ends = (later.start() for later in headings[place + 1 :] if len(later[1]) <= len(heading[1]))
        anchor = re.sub(r"[^\w -]", "", heading[2].lower()).replace(" ", "-")
        by_anchor.setdefault(anchor, text[heading.start() : next(ends, len(text))])
    return by_anchor


def text_of(page):
    name, _, anchor = page.partition("#")
    text = (DOCS / name).read_text()
    return sections(text)[anchor] if anchor else text


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.S)


def run_examples(page):
    namespace = {"__name__": "manual"}
    for block in blocks(page):
        exec(block, namespace)
    return namespace
