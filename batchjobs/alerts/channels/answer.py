from collections.abc import Callable
from typing import NamedTuple

# A mail server or a receiver of webhooks may be silent for this long.
TIMEOUT_SECONDS = 15


class Answer(NamedTuple):
    """What came of one try. People read the words, which never quote a secret."""

    words: str
    is_accepted: bool = False
    # Trying again would be of no use.
    is_final: bool = False
    # The receiver is sent nothing for so many seconds.
    pause: float = 0
    # The receiver has said that it is gone for good. This is the digest of its address.
    gone_address: str = ""


Send = Callable[[], Answer]
