import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import psutil
import psycopg
import pytest
from django.apps import apps
from environ import Env

from batchproject.private_db import PrivateDatabase, PrivateDatabaseError

pytestmark = pytest.mark.slow
if apps.ready:
    from tests.processes import MANAGE, manage, until

AWKWARD = "a long name with spaces, 'quotes', \"more\", $HOME and é " * 3


def ask(database, query):
    with database.connect("batchjobs") as link:
        return link.execute(query).fetchone()[0]


def server_pid(database):
    return int((database.data / "postmaster.pid").read_text().split()[0])


def crash(database):
    server = psutil.Process(server_pid(database))
    server.suspend()
    for process in [*server.children(), server]:
        process.kill()
    while database.is_running():
        pass


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Under a folder that others cannot enter, and started by several at once."""
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    database = PrivateDatabase(closed / AWKWARD)

    def first_use(_):
        own = PrivateDatabase(database.home)
        own.start()
        own.create_database("batchjobs")
        return server_pid(own)

    try:
        with ThreadPoolExecutor(3) as pool:
            assert len(set(pool.map(first_use, range(3)))) == 1
        with database.connect("batchjobs") as link:
            link.execute("CREATE TABLE kept AS SELECT 42 AS answer")
        yield database
    finally:
        database.stop("immediate")
        shutil.rmtree(closed)


@pytest.fixture
def running(shared):
    shared.start()
    return shared


@pytest.fixture
def unused(tmp_path):
    database = PrivateDatabase(tmp_path / "home")
    yield database
    database.stop("immediate")
    shutil.rmtree(tmp_path)


def test_asking_and_stopping_make_nothing(unused):
    unused.url()
    unused.stop()
    assert not unused.is_running()
    assert not unused.home.exists() and not unused.socket_folder.exists()


def test_the_url_suits_django_environ(running):
    config = Env.db_url_config(running.url())
    with psycopg.connect(dbname=config["NAME"], user=config["USER"], **config["OPTIONS"]) as link:
        assert link.execute("SELECT answer FROM kept").fetchone() == (42,)


def test_it_is_durable_and_speaks_utf8(running):
    wanted = {"fsync": "on", "server_encoding": "UTF8", "max_connections": "200", "jit": "off"}
    assert {name: ask(running, f"SHOW {name}") for name in wanted} == wanted


def test_only_its_owner_can_reach_it(running):
    assert ask(running, "SHOW listen_addresses") == ""
    assert ask(running, "SELECT array_agg(auth_method) FROM pg_hba_file_rules") == ["peer"]
    for folder in (running.socket_folder, running.data, running.home, running.home.parent):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_the_terminals_ctrl_c_does_not_reach_it(running):
    assert os.getsid(server_pid(running)) != os.getsid(0)


def test_starting_again_keeps_the_server(running):
    before = server_pid(running)
    running.start()
    assert server_pid(running) == before


def test_a_database_in_use_can_be_dropped(running):
    running.create_database("odd name?")
    with running.connect("odd name?") as link:
        running.drop_database("odd name?")
        with pytest.raises(psycopg.OperationalError):
            link.execute("SELECT 1")
    running.drop_database("odd name?")


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_data_survives_a_stop(running, mode):
    running.stop(mode)
    assert not running.is_running() and not running.socket_folder.exists()
    with pytest.raises(PrivateDatabaseError, match="Cannot create the database"):
        running.create_database("another")
    running.start()
    assert ask(running, "SELECT answer FROM kept") == 42


def test_it_starts_after_its_main_process_is_killed(running):
    with running.connect():
        os.kill(server_pid(running), signal.SIGKILL)
        while running.is_running():
            pass
        running.start()
    assert ask(running, "SELECT answer FROM kept") == 42


def test_it_starts_after_a_reboot_gave_its_process_id_to_another_program(running):
    crash(running)
    shutil.rmtree(running.socket_folder)
    pid_file = running.data / "postmaster.pid"
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as other:
        pid_file.write_text(f"{other.pid}\n" + pid_file.read_text().partition("\n")[2])
        assert not running.is_running()
        running.stop()
        running.start()
        assert other.poll() is None
    assert ask(running, "SELECT answer FROM kept") == 42


def test_a_socket_cleaned_away_comes_back(running):
    shutil.rmtree(running.socket_folder)
    running.start()
    assert ask(running, "SELECT answer FROM kept") == 42


def test_a_home_moved_while_running_never_has_two_servers(running):
    before = psutil.Process(server_pid(running))
    moved = PrivateDatabase(running.home.rename(running.home.with_name("moved")))
    try:
        moved.start()
        assert not is_alive(before)
        assert ask(moved, "SELECT answer FROM kept") == 42
    finally:
        moved.stop()
        moved.home.rename(running.home)


def test_a_copy_of_the_home_leaves_the_originals_server_alone(running, unused):
    unused.data.mkdir(parents=True)
    shutil.copy(running.data / "postmaster.pid", unused.data)
    unused.stop()
    assert running.is_running()


def test_a_deleted_home_starts_afresh_and_its_old_server_ends(unused):
    unused.start()
    before = psutil.Process(server_pid(unused))
    shutil.rmtree(unused.home)
    unused.start()
    assert not is_alive(before)
    unused.create_database("batchjobs")


def test_data_of_another_major_version_is_refused(unused, monkeypatch, tmp_path):
    unused.data.mkdir(parents=True)
    (unused.data / "PG_VERSION").write_text("99\n")
    monkeypatch.setenv("BATCH_POSTGRES", str(tmp_path))
    with pytest.raises(PrivateDatabaseError, match="no PostgreSQL 99, the version that made"):
        unused.start()


def test_a_folder_of_other_files_is_not_overwritten(unused):
    unused.data.mkdir(parents=True)
    (unused.data / "notes").touch()
    with pytest.raises(PrivateDatabaseError, match="not a PostgreSQL data folder"):
        unused.start()


def test_a_socket_folder_open_to_others_is_refused(unused):
    unused.socket_folder.mkdir()
    unused.socket_folder.chmod(0o755)
    with pytest.raises(PrivateDatabaseError, match="not private"):
        unused.start()


def test_a_home_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PrivateDatabaseError, match="Cannot start the private database"):
        PrivateDatabase(tmp_path / "file" / "home").start()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root could take it")
@pytest.mark.parametrize("user", [54321, 65534], ids=["anyone", "nobody"])
def test_root_leaves_a_users_database_to_them(unused, user):
    unused.data.mkdir(parents=True)
    for folder in (unused.home, unused.data):
        os.chown(folder, user, user)
    with pytest.raises(PrivateDatabaseError, match="belongs to another user"):
        unused.start()
    assert unused.data.stat().st_uid == user


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    if not apps.ready:
        pytest.skip("needs the whole project, which the conftest loads")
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


@pytest.mark.slow(once=True)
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
