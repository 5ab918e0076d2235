"""Two database hosts behind one URL. The second becomes a streaming replica when it is about to take over."""

import shutil
import subprocess
import time

from django.db import connection

from batchproject.private_db import PrivateDatabase, binaries, data_folder
from batchproject.private_db.account import hand_over
from benchmarks.proxy import LOOPBACK, Proxy, url_through


class Pair:
    def __init__(self, primary: PrivateDatabase, address: str = LOOPBACK) -> None:
        self.primary, self.other = primary, PrivateDatabase(primary.home / "other")
        self.proxies = [Proxy(database, address=address) for database in (self.primary, self.other)]
        self.url = url_through(*self.proxies)

    def set_read_only(self, read_only: bool) -> None:
        with self.primary.connect() as link:
            link.execute(f"ALTER SYSTEM SET default_transaction_read_only = {read_only}".encode())
            link.execute("SELECT pg_reload_conf()")
        time.sleep(0.1)  # the sessions hear of it by a signal

    def switch_over(self) -> None:
        """The old primary stays up, read-only, with its connections."""
        self._make_replica()
        self.set_read_only(True)
        self._catch_up()
        self._promote()

    def fail_over(self) -> None:
        """Replication is asynchronous, so the servers' last commits may be lost with the primary."""
        self._make_replica()
        self._catch_up()
        self.primary.stop("immediate")
        self._promote()

    def copy_servers(self) -> str:
        """Restore the tables, and the rows of the servers and workers, into a second database. Returns its URL."""
        self.primary.drop_database("copy")
        self.primary.create_database("copy")
        programs, url = binaries.find(data_folder.major_version(self.primary.data)), self.primary.url("copy")
        for part in (["--schema-only"], ["--data-only", "-t", "batchjobs_batchserver", "-t", "batchjobs_worker"]):
            dump = subprocess.run([programs / "pg_dump", *part, self.primary.url()], capture_output=True, check=True)
            subprocess.run([programs / "psql", "-1", url], input=dump.stdout, capture_output=True, check=True)
        return url

    def close(self) -> None:
        for proxy in self.proxies:
            proxy.close()
        for database in (self.primary, self.other):
            database.stop("immediate")

    def _make_replica(self) -> None:
        self.other.stop("immediate")
        shutil.rmtree(self.other.data, ignore_errors=True)
        self.other.home.mkdir(mode=0o700, exist_ok=True)
        with (self.primary.data / "pg_hba.conf").open("a") as rules, self.primary.connect() as link:
            print("local replication all trust", file=rules, flush=True)  # the socket's folder is closed to others
            link.execute("SELECT pg_reload_conf(), pg_sleep(0.1)")
        backup = binaries.find(data_folder.major_version(self.primary.data)) / "pg_basebackup"
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        subprocess.run([backup, "-D", self.other.data, "-d", self.primary.url(), *options], check=True)
        hand_over(self.other.data)
        self.other.start()

    def _catch_up(self) -> None:
        with self.primary.connect() as old, self.other.connect() as new:
            [(written,)] = old.execute("SELECT pg_current_wal_flush_lsn()").fetchall()
            for _ in range(1200):
                if new.execute("SELECT pg_last_wal_replay_lsn() >= %s", [written]).fetchone() == (True,):
                    return
                time.sleep(0.05)
        raise TimeoutError("The replica does not catch up")

    def _promote(self) -> None:
        with self.other.connect() as link:
            link.execute("SELECT pg_promote()")
        self.primary, self.other = self.other, self.primary
        connection.close()
        connection.settings_dict["HOST"] = str(self.primary.socket_folder)
