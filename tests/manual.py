import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)


def run_examples(page):
    namespace = {"__name__": "manual"}
    for block in blocks(page):
        exec(block, namespace)
    return namespace
