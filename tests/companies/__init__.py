"""The app in docs/companies.md, whose modules are that page's own code, and some more."""

from tests.manual import blocks

MODELS, KINDS, ACCESS, *_ = blocks("companies.md")
