import json
import os
import signal
import stat
import subprocess
from urllib.request import urlopen

import psutil
import pytest

from batchproject.private_db import PrivateDatabase
from tests.processes import MANAGE, manage, until


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    database = PrivateDatabase(closed / ("a long name with spaces and ümlauts " * 4).strip())
    database.env = {
        "BATCH_HOME": str(database.home),
        "DATABASE_URL": "",
        "DJANGO_SETTINGS_MODULE": "batchproject.settings",
    }
    yield database
    database.stop("immediate")


def test_two_commands_at_once_share_one_private_and_durable_database(private):
    command = [*MANAGE, "staging_report", "vendors", "--json"]
    both = [subprocess.Popen(command, env=os.environ | private.env, stdout=subprocess.PIPE) for _ in range(2)]
    assert [json.loads(process.communicate()[0])["received"] for process in both] == [0, 0]
    with private.connect() as link:
        assert link.execute("SELECT current_setting('fsync'), current_setting('listen_addresses')").fetchone() == (
            "on",
            "",
        )
    for path in (private.socket_folder, private.home, private.home / "secret_key"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_it_starts_after_being_killed_though_another_program_has_its_process_id(private):
    private.start()
    with private.connect() as link:
        link.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    pid_file = private.data / "postmaster.pid"
    pid, rest = pid_file.read_text().split("\n", 1)
    os.kill(int(pid), signal.SIGKILL)
    pid_file.write_text(f"{os.getpid()}\n{rest}")
    assert manage("private_db", "status", **private.env).returncode == 1
    assert manage("private_db", "start", **private.env).returncode == 0
    with private.connect() as link:
        assert link.execute("SELECT answer FROM kept").fetchone() == (42,)


def test_the_demo_posts_and_serves_and_ctrl_c_leaves_no_process(private, tmp_path):
    private.start()
    private.create_database("demo")  # as an earlier demo leaves it
    with (log := tmp_path / "demo.log").open("w") as output:
        demo = subprocess.Popen(
            [*MANAGE, "demo", "--port", "0"], env=os.environ | private.env, stdout=output, stderr=output
        )
    try:
        until(lambda: "Password" in log.read_text() or demo.poll() is not None, seconds=120)
        said = log.read_text()
        assert all(text in said for text in ("19,928", "VENDOR_BLOCKED", "rows/s")), said
        address = said.split("The admin is at ")[1].split("/admin/")[0]
        assert b"--body-bg" in urlopen(f"{address}/static/admin/css/base.css").read()
        until(lambda: len(psutil.Process(demo.pid).children(recursive=True)) >= 9)
        family = psutil.Process(demo.pid).children(recursive=True)
    finally:
        demo.send_signal(signal.SIGINT)
        demo.wait(60)
    until(lambda: not any(is_alive(member) for member in family), seconds=5)
    assert "Traceback" not in log.read_text()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
