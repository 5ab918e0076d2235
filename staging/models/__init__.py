from staging.models.client import Client, Receipt
from staging.models.engine import ChunkInFlight, ErrorNotice, Subscription
from staging.models.imports import FilePart, Import, ImportProfile, ImportStatus, SourceLine
from staging.models.log import ErrorEntry, RowEvent
from staging.models.row import PENDING, RowStatus, StagedRow

__all__ = [
    "PENDING",
    "ChunkInFlight",
    "Client",
    "ErrorEntry",
    "ErrorNotice",
    "FilePart",
    "Import",
    "ImportProfile",
    "ImportStatus",
    "Receipt",
    "RowEvent",
    "RowStatus",
    "SourceLine",
    "StagedRow",
    "Subscription",
]
