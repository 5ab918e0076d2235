"""The app in docs/documents.md. Its modules are that page's own code."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/documents.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)
