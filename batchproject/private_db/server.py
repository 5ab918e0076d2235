import os
import shutil
import stat
import time
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
import psycopg
from filelock import FileLock
from psycopg import sql

from batchproject.private_db import binaries, data_folder, postmaster
from batchproject.private_db.account import hand_over, is_root, run_as_server, server_account
from batchproject.private_db.errors import PrivateDatabaseError, explained
from batchproject.private_db.postmaster import PATIENCE_SECONDS

PORT = 5432  # only a part of the socket's name


class PrivateDatabase:
    def __init__(self, home: Path) -> None:
        self.home = home = home.resolve()
        self.data, self.log = home / "postgresql", home / "postgresql.log"
        # A socket's path holds about 100 bytes, so it cannot lie in a home of any length.
        self.socket_folder = Path(f"/tmp/batchjobs-{os.geteuid()}-{blake2b(bytes(home), digest_size=8).hexdigest()}")
        self._socket, self._pid_file = self.socket_folder / f".s.PGSQL.{PORT}", self.data / "postmaster.pid"

    def url(self, name: str = "batchjobs") -> str:
        return f"postgresql://{data_folder.ROLE}@/{quote(name, safe='')}?host={self.socket_folder}&port={PORT}"

    def is_running(self) -> bool:
        with explained("inspect the private database"):
            return self._postmaster() is not None

    def lock(self) -> FileLock:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.home / "postgresql.lock")

    def start(self) -> None:
        with explained("start the private database"), self.lock():
            deadline = time.monotonic() + PATIENCE_SECONDS
            data_folder.refuse_if_foreign(self.data)
            self._secure_socket_folder()
            while time.monotonic() < deadline:
                if not (process := self._postmaster()):
                    self._launch()
                    return
                if not postmaster.is_ready(self._pid_file):  # it is starting, recovering or stopping
                    time.sleep(0.1)
                elif self._socket.exists():
                    return
                else:  # /tmp was cleaned or the home was moved, and only a new server makes a new socket
                    postmaster.end(process, "fast")
            raise PrivateDatabaseError(f"The private database is not getting ready. See {self.log}.")

    def stop(self, mode: str = "fast") -> None:
        if mode not in postmaster.SIGNALS:
            raise PrivateDatabaseError(f"The ways to stop are {' and '.join(postmaster.SIGNALS)}, not {mode}.")
        with explained("stop the private database"):
            if not (self.data.exists() or self.socket_folder.exists()):
                return
            with self.lock():
                if process := self._postmaster():
                    postmaster.end(process, mode)
                self._end_orphan()
                shutil.rmtree(self.socket_folder, ignore_errors=True)

    def connect(self, name: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(name), autocommit=True)

    def create_database(self, name: str) -> None:
        with explained(f"create the database {name}"), self.lock(), self.connect() as link:
            if not link.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
                link.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))

    def drop_database(self, name: str) -> None:
        with explained(f"drop the database {name}"), self.connect() as link:
            link.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))

    def _mark(self) -> str:
        """An argument by which the server of this folder is known after a move, and not taken for that of a copy."""
        found = self.data.stat()
        return f"--cluster_name=batchjobs-{found.st_dev}-{found.st_ino}"

    def _postmaster(self) -> psutil.Process | None:
        with suppress(FileNotFoundError):
            return postmaster.named_in(self._pid_file, self._mark(), str(self.socket_folder))
        return None

    def _end_orphan(self) -> None:
        """A server whose home was deleted lives on for a minute, and would take its successor's socket with it."""
        if orphan := postmaster.named_in(Path(f"{self._socket}.lock"), str(self.socket_folder)):
            postmaster.end(orphan, "immediate")

    def _secure_socket_folder(self) -> None:
        with suppress(FileExistsError):
            self.socket_folder.mkdir(mode=0o700)
        found = self.socket_folder.lstat()
        owners = (os.geteuid(), server_account().pw_uid)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in owners or found.st_mode & 0o077:
            raise PrivateDatabaseError(f"{self.socket_folder} is not private. Remove it, and try again.")
        if found.st_uid != server_account().pw_uid:
            hand_over(self.socket_folder)

    def _launch(self) -> None:
        self._end_orphan()
        major = data_folder.major_version(self.data)
        programs = binaries.find(major)
        if major is None:
            data_folder.create(self.data, programs)
        data_folder.admit_only_owner(self.data)
        folder = os.open(self.data, os.O_RDONLY)
        # By descriptor, the server's account gets to the folder without passing through root's closed ones.
        data = f"/proc/self/fd/{folder}" if is_root() else self.data
        # It travels in PGDATA, because pg_ctl would paste a -D into a shell command.
        command: list[str | Path] = [programs / "pg_ctl", "start", "--silent", f"--timeout={PATIENCE_SECONDS}"]
        command += ["-o", f"-h '' -p {PORT} -k {self.socket_folder} {self._mark()}"]
        try:
            for _ in range(40):
                for stale in (self._pid_file, *self.socket_folder.iterdir()):
                    stale.unlink(missing_ok=True)
                with open(self.log, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
                    start = log.tell()
                    done = run_as_server(command, data=data, stdout=log, pass_fds=[folder], start_new_session=True)
                if done.returncode == 0:
                    return
                said = self.log.read_bytes()[start:].decode(errors="replace")
                if "shared memory block" not in said:  # which the backends of a killed server hold for a moment
                    break
                time.sleep(0.25)
        finally:
            os.close(folder)
        raise PrivateDatabaseError(f"The private database did not start. {self.log} says:\n{said[-2000:].strip()}")
