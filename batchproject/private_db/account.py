"""Who the server runs as: its owner, unless that is root, which PostgreSQL refuses."""

import os
import pwd
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from batchproject.private_db.errors import PrivateDatabaseError

# The user's PGPORT and locale are meant for another server, and their secrets for no other account.
_INHERITED = ("PATH", "TZ", "LD_LIBRARY_PATH")


def is_root() -> bool:
    return os.geteuid() == 0


def server_account() -> pwd.struct_passwd:
    with suppress(KeyError):
        if not is_root():
            return pwd.getpwuid(os.geteuid())
        with suppress(KeyError):
            return pwd.getpwnam("postgres")
        return pwd.getpwnam("nobody")
    raise PrivateDatabaseError("PostgreSQL needs an account other than root that has a name. Or set DATABASE_URL.")


def hand_over(path: Path) -> None:
    if is_root():
        account = server_account()
        for entry in (path, *path.rglob("*")):
            os.chown(entry, account.pw_uid, account.pw_gid, follow_symlinks=False)


def run_as_server(
    command: Sequence[str | Path], *, data: str | Path = "", **options: Any
) -> "subprocess.CompletedProcess[str]":
    if is_root():
        account = server_account()
        options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= {"LC_ALL": "C", "PGDATA": str(data)}
    return subprocess.run(command, cwd="/", env=environment, text=True, errors="replace", check=False, **options)
