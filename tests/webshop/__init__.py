"""The app in docs/documents.md. Its modules are that page's own code."""

from functools import partial

from tests import manual

blocks = partial(manual.blocks, "documents.md")
