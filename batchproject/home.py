"""BATCH_HOME: the folder of the private database, the secret key and the logs."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path


def checkout() -> Path | None:
    root = Path(__file__).resolve().parent.parent
    return root if (root / "manage.py").exists() and (root / "tests").is_dir() else None


def batch_home() -> Path:
    if named := os.environ.get("BATCH_HOME"):
        return Path(named).expanduser().resolve()
    return root / "var" if (root := checkout()) else user_data_path("batchjobs")


def secret_key() -> str:
    path = batch_home() / "secret_key"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)  # whole or not at all, and the first of two commands wins
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {path}: {error.strerror}. Set BATCH_HOME to a folder of your own."
        ) from None
