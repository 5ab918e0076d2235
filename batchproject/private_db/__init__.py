"""A PostgreSQL server of the product's own, for when there is no DATABASE_URL."""

from batchproject.private_db.errors import PrivateDatabaseError
from batchproject.private_db.server import PrivateDatabase

__all__ = ["PrivateDatabase", "PrivateDatabaseError"]
