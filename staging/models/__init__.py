from staging.models.client import Client, Receipt
from staging.models.imports import FilePart, Import, ImportProfile, ImportStatus, Reading, SourceFile, SourceLine
from staging.models.log import ErrorEntry, RowEvent, RowResult
from staging.models.posting import ChunkInFlight, ErrorNotice, LaneHint, StopCause, Subscription
from staging.models.row import PENDING, RowStatus, StagedLine, StagedRow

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
    "LaneHint",
    "Reading",
    "Receipt",
    "RowEvent",
    "RowResult",
    "RowStatus",
    "SourceFile",
    "SourceLine",
    "StagedLine",
    "StagedRow",
    "StopCause",
    "Subscription",
]
