from staging.models.client import Client, Receipt
from staging.models.imports import FilePart, Import, ImportProfile, ImportStatus, Reading, SourceLine
from staging.models.log import ErrorEntry, RowEvent
from staging.models.posting import ChunkInFlight, ErrorNotice, StopCause, Subscription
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
    "Reading",
    "Receipt",
    "RowEvent",
    "RowStatus",
    "SourceLine",
    "StagedRow",
    "StopCause",
    "Subscription",
]
