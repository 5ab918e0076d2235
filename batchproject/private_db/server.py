import os
import pwd
import shutil
import signal
import stat
import time
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import psycopg
from filelock import FileLock
from psycopg import sql

from batchproject.private_db import binaries
from batchproject.private_db.account import PrivateDatabaseError, hand_over, is_root, run_as_server, server_account

ROLE = "batchjobs"
PORT = 5432  # only a part of the socket's name
PATIENCE_SECONDS = 600  # recovery after a crash can be long
_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_TUNING = """
max_connections = 200
shared_buffers = 256MB
work_mem = 32MB
max_wal_size = 4GB
jit = off
log_checkpoints = off
"""


class PrivateDatabase:
    def __init__(self, home: Path) -> None:
        self.home, self.data, self.log = home, home / "postgresql", home / "postgresql.log"
        # A socket's path holds about 100 bytes, so it cannot lie in a home of any length.
        self.socket_folder = Path(f"/tmp/batchjobs-{os.geteuid()}-{blake2b(bytes(home), digest_size=8).hexdigest()}")

    def url(self, name: str = "batchjobs") -> str:
        return f"postgresql://{ROLE}@/{name}?host={self.socket_folder}&port={PORT}"

    def is_running(self) -> bool:
        return self._postmaster() is not None

    def lock(self) -> FileLock:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.home / "postgresql.lock")

    def start(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        with self.lock():
            self._secure_socket_folder()
            while not (self.is_running() and self._pid_file()[7:8] == ["ready"]):
                if time.monotonic() > deadline:
                    raise PrivateDatabaseError(f"The private database is not getting ready. See {self.log}.")
                if self.is_running():  # it is starting, recovering or stopping
                    time.sleep(0.1)
                else:
                    self._launch()

    def stop(self, mode: str = "fast") -> None:
        with self.lock():
            if postmaster := self._postmaster():
                postmaster.send_signal(_SIGNALS[mode])
                with suppress(psutil.NoSuchProcess):
                    while postmaster.status() != psutil.STATUS_ZOMBIE:
                        time.sleep(0.02)
            shutil.rmtree(self.socket_folder, ignore_errors=True)

    def connect(self, name: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(name), autocommit=True)

    def create_database(self, name: str) -> None:
        with self.lock(), self.connect() as link:
            if not link.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
                link.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))

    def drop_database(self, name: str) -> None:
        with self.connect() as link:
            link.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))

    def _pid_file(self) -> list[str]:
        try:
            return [line.strip() for line in (self.data / "postmaster.pid").read_text().splitlines()]
        except FileNotFoundError:
            return []

    def _postmaster(self) -> psutil.Process | None:
        """After a crash the file stays, and its process id may have gone to another program."""
        with suppress(IndexError, ValueError, psutil.Error):
            process = psutil.Process(int(self._pid_file()[0]))
            if process.status() != psutil.STATUS_ZOMBIE and str(self.socket_folder) in " ".join(process.cmdline()):
                return process
        return None

    def _secure_socket_folder(self) -> None:
        with suppress(FileExistsError):
            self.socket_folder.mkdir(mode=0o700)
            hand_over(self.socket_folder)
        found = self.socket_folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != server_account().pw_uid or found.st_mode & 0o077:
            raise PrivateDatabaseError(f"{self.socket_folder} is not private. Remove it, and try again.")

    def _launch(self) -> None:
        version_file = self.data / "PG_VERSION"
        programs = binaries.find(int(version_file.read_text()) if version_file.exists() else None)
        if not version_file.exists():
            self._create(programs)
        (self.data / "pg_hba.conf").write_text("local all all peer map=owner\n")
        (self.data / "pg_ident.conf").write_text(f'owner "{pwd.getpwuid(os.geteuid()).pw_name}" {ROLE}\n')
        if self.data.stat().st_uid != server_account().pw_uid:
            hand_over(self.data)
        folder = os.open(self.data, os.O_RDONLY)
        # By descriptor, the server's account gets to the folder without passing through root's closed ones.
        data = f"/proc/self/fd/{folder}" if is_root() else self.data
        command: list[str | Path] = [
            programs / "pg_ctl",
            "start",
            "--silent",
            f"--timeout={PATIENCE_SECONDS}",
            "-D",
            data,
        ]
        command += ["-o", f"-h '' -p {PORT} -k {self.socket_folder}"]
        try:
            for _ in range(20):
                for stale in (self.data / "postmaster.pid", *self.socket_folder.iterdir()):
                    stale.unlink(missing_ok=True)
                with open(self.log, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
                    start = log.tell()
                    if run_as_server(command, stdout=log, pass_fds=[folder], start_new_session=True).returncode == 0:
                        return
                said = self.log.read_bytes()[start:].decode(errors="replace")
                if "shared memory block" not in said:  # which the backends of a killed server hold for a moment
                    break
                time.sleep(0.5)
        finally:
            os.close(folder)
        raise PrivateDatabaseError(f"The private database did not start. {self.log} says:\n{said[-2000:]}")

    def _create(self, programs: Path) -> None:
        """Elsewhere first, so that an interrupted start leaves no half-made folder."""
        with TemporaryDirectory(dir="/tmp") as scratch:
            hand_over(Path(scratch))
            draft = Path(scratch) / "data"
            for locale in ("C.UTF-8", "en_US.UTF-8", "C"):  # only a UTF-8 locale knows the case of all letters
                made = run_as_server(
                    [
                        programs / "initdb",
                        "-D",
                        draft,
                        "-U",
                        ROLE,
                        "-E",
                        "UTF8",
                        f"--locale={locale}",
                        "--data-checksums",
                        "--no-sync",
                    ]
                )
                if made.returncode == 0:
                    break
            else:
                raise PrivateDatabaseError(f"The private database could not be created:\n{made.stdout}")
            with (draft / "postgresql.conf").open("a") as configuration:
                configuration.write(_TUNING)
            arrived = self.data.with_suffix(".new")
            shutil.rmtree(arrived, ignore_errors=True)
            shutil.move(draft, arrived)
        hand_over(arrived)
        os.sync()
        arrived.rename(self.data)
