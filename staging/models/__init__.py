from staging.models.approval import Approval, ApprovalStatus
from staging.models.imports import FilePart, Import, ImportProfile, ImportStatus, Reading, SourceFile, SourceLine
from staging.models.inbox import InboxFile
from staging.models.log import ERASED, ERASING, ErrorEntry, RowEvent, RowResult
from staging.models.posting import ChunkInFlight, ErrorNotice, LaneHint, RowWait, StopCause, Subscription
from staging.models.receipt import Receipt
from staging.models.records import RecordKey, Selection
from staging.models.row import PENDING, RowStatus, StagedLine, StagedRow

__all__ = [
    "PENDING",
    "Approval",
    "ApprovalStatus",
    "ChunkInFlight",
    "ErrorEntry",
    "ErrorNotice",
    "FilePart",
    "Import",
    "ImportProfile",
    "ImportStatus",
    "InboxFile",
    "LaneHint",
    "Reading",
    "Receipt",
    "RecordKey",
    "RowEvent",
    "RowResult",
    "RowStatus",
    "RowWait",
    "Selection",
    "SourceFile",
    "SourceLine",
    "ERASED",
    "ERASING",
    "StagedLine",
    "StagedRow",
    "StopCause",
    "Subscription",
]
