"""Changing PostgreSQL's settings for a block of code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from django.db import transaction

from batchjobs.kit.db.statements import query

# Reads each setting, and then changes it until the transaction ends. A null leaves it as it is.
_SWAP_SETTINGS = """
SELECT current_setting(name), set_config(name, coalesce(value, current_setting(name)), true)
FROM unnest(:names::text[], :values::text[]) wanted(name, value)
"""


@contextmanager
def local_settings(values: Mapping[str, str | None]) -> Iterator[None]:
    """Apply the settings in the block, and restore them afterwards. After an error, the rollback restores them."""
    before = [setting for setting, _ in query(_SWAP_SETTINGS, names=list(values), values=list(values.values()))]
    yield
    query(_SWAP_SETTINGS, names=list(values), values=before)


@contextmanager
def as_login_role() -> Iterator[None]:
    """Set aside a role that Django has assumed. Only the role that logged in may see into its sessions or end them."""
    with transaction.atomic(), local_settings({"role": "none"}):
        yield
