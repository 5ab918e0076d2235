"""The server's data folder: making it, and saying who may connect."""

import os
import pwd
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from batchproject.private_db.account import hand_over, is_root, run_as_server, server_account
from batchproject.private_db.errors import PrivateDatabaseError

ROLE = "batchjobs"
_TUNING = """
max_connections = 200
shared_buffers = 256MB
work_mem = 32MB
max_wal_size = 4GB
jit = off
log_checkpoints = off
"""


def major_version(data: Path) -> int | None:
    if not data.exists() or not any(data.iterdir()):
        return None
    try:
        return int((data / "PG_VERSION").read_text())
    except (FileNotFoundError, ValueError):
        raise PrivateDatabaseError(f"{data} is not a PostgreSQL data folder. Restore it, or move it away.") from None


def refuse_if_foreign(data: Path) -> None:
    """Or one command under sudo would take a user's database away from them."""
    if not data.exists() or (owner := data.stat().st_uid) == os.geteuid():
        return
    stand_ins = {server_account().pw_uid}
    with suppress(KeyError):
        stand_ins.add(pwd.getpwnam("nobody").pw_uid)  # from before the machine had a `postgres`
    # Root lends a stand-in the data folder alone. One that owns the home too is a user in its own right.
    if not is_root() or owner not in stand_ins or owner == data.parent.stat().st_uid:
        raise PrivateDatabaseError(
            f"{data} belongs to another user (id {owner}). Run as that user, or set BATCH_HOME to another folder."
        )


def create(data: Path, programs: Path) -> None:
    """Elsewhere first, so that an interrupted start leaves no half-made folder."""
    arrived = data.with_suffix(".new")
    with TemporaryDirectory(prefix="batchjobs-initdb-", dir="/tmp") as scratch:
        hand_over(Path(scratch))
        draft = Path(scratch) / "data"
        options = ["-U", ROLE, "-E", "UTF8", "--data-checksums", "--no-sync"]
        for locale in ("C.UTF-8", "en_US.UTF-8", "C"):  # only a UTF-8 locale knows the case of all letters
            made = run_as_server([programs / "initdb", "-D", draft, *options, f"--locale={locale}"])
            if made.returncode == 0:
                break
        else:
            raise PrivateDatabaseError(f"The private database could not be created:\n{made.stdout}")
        with (draft / "postgresql.conf").open("a") as configuration:
            configuration.write(_TUNING)
        shutil.rmtree(arrived, ignore_errors=True)
        shutil.move(draft, arrived)
    hand_over(arrived)
    os.sync()
    arrived.rename(data)


def admit_only_owner(data: Path) -> None:
    owner = pwd.getpwuid(os.geteuid()).pw_name
    rules = {"pg_hba.conf": "local all all peer map=owner\n", "pg_ident.conf": f'owner "{owner}" {ROLE}\n'}
    for name, text in rules.items():
        (data / name).unlink(missing_ok=True)  # root must not write through a link that the server's account left
        with (data / name).open("x") as file:
            file.write(text)
        hand_over(data / name)
    if data.stat().st_uid != server_account().pw_uid:
        hand_over(data)
    data.chmod(0o700)  # a copy may have lost this, and PostgreSQL insists
