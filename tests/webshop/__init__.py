"""The app of the documents in docs/kinds.md. Its modules are that page's own code."""

from functools import partial

from tests import manual

blocks = partial(manual.blocks, "kinds.md#post-documents-with-lines")
