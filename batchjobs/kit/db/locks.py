"""Advisory locks, named by any values."""

from hashlib import blake2b

from batchjobs.kit.db.statements import query


def lock_key(*name: object) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), signed=True)


def lock(*name: object) -> None:
    """Hold an advisory lock until the transaction ends."""
    query("SELECT pg_advisory_xact_lock(:key::bigint)", key=lock_key(*name))


def try_lock(*name: object) -> bool:
    return bool(query("SELECT pg_try_advisory_xact_lock(:key::bigint)", key=lock_key(*name))[0][0])
