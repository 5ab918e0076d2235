"""Each test fails if Django or psycopg changes something undocumented that `kit/internals.py` relies on."""

import re
import threading
from pathlib import Path

import psycopg
import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Permission, User
from django.db import connection, connections, transaction
from django.db.models import Count, Value, Window
from django.db.models.functions import Upper

from batchjobs.kit import db, internals

pytestmark = pytest.mark.django_db
USERS = User.objects.all()


@pytest.mark.parametrize(
    ("question", "queryset"),
    [
        (internals.gives_values, USERS.values("pk")),
        (internals.gives_values, USERS.values_list()),
        (internals.chosen_database, USERS.using("default")),
        (internals.is_sliced, USERS[:1]),
        (internals.combinator_of, USERS.union(USERS)),
        (internals.compares_its_rows, USERS.distinct("email")),
        (internals.compares_its_rows, USERS.annotate(number=Window(Count("pk")))),
        (internals.loads_more_than_fields, USERS.annotate(one=Value(1))),
        (internals.loads_more_than_fields, Permission.objects.select_related("content_type")),
        (internals.loads_more_than_fields, USERS.prefetch_related("groups")),
        (internals.is_reversed, USERS.reverse()),
        (internals.explicit_ordering, USERS.order_by("-email")),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_what_a_queryset_has_been_told(question, queryset):
    assert question(queryset) and not question(USERS)


def test_a_queryset_as_sql():
    User.objects.create(username="O'Brien 100% :x")
    assert db.fetch(":users", users=USERS.filter(username="O'Brien 100% :x").values("is_staff")) == [(False,)]
    assert db.fetch(":users", users=USERS.filter(pk__in=[])) == []


def test_a_lock_is_taken_off_a_copy():
    locked = USERS.select_for_update()
    assert "FOR UPDATE" not in internals.sql_of_queryset(internals.without_lock(locked))
    assert "FOR UPDATE" in internals.sql_of_queryset(locked)


def test_an_expression_without_a_model():
    assert db.fetch("SELECT :upper", upper=db.expression(Upper(Value("a")))) == [("A",)]
    assert internals.value_of_expression(Upper(Value("a"))) == "A"


def test_commit_hooks_are_counted_and_taken():
    transaction.on_commit(print)
    transaction.on_commit(list, robust=True)
    assert internals.count_commit_hooks() == 2
    assert internals.take_commit_hooks(after=1) == [(list, True)]
    assert internals.take_commit_hooks() == [(print, False)]


def test_the_health_check_can_be_skipped(monkeypatch):
    checks, connection = [], connections["default"]
    monkeypatch.setattr(connection, "health_check_enabled", True)
    monkeypatch.setattr(connection, "health_check_done", False)
    monkeypatch.setattr(connection, "is_usable", lambda: checks.append(1) or True)
    internals.skip_health_check()
    connection.cursor().close()
    assert checks == []
    connection.health_check_done = False
    connection.cursor().close()
    assert checks == [1]


def test_a_failed_result_gives_its_error():
    with transaction.atomic():
        result = connection.connection.pgconn.exec_(b"SELECT 1 / 0")
        transaction.set_rollback(True)
    assert isinstance(internals.error_of(result), psycopg.errors.DivisionByZero)


def test_parameters_are_not_looked_for_in_texts_comments_or_casts():
    sql = "SELECT ':a %', :a::int, (ARRAY[1, 2])[:1] AS \":b\" -- :c"
    assert db.query(sql, a=1) == db.fetch(sql, a=1) == [(":a %", 1, [1])]


def test_no_other_module_reaches_into_a_library():
    private = re.compile(
        r"run_on_commit|_current_frames|\.query\.\w|\._prefetch|\._db\b|get_compiler|health_check_done"
    )
    root = Path(internals.__file__).parents[2]
    sources = (path for package in ("batchjobs", "staging") for path in (root / package).rglob("*.py"))
    assert [path.name for path in sources if private.search(path.read_text())] == ["internals.py"]


def test_a_hook_is_called_before_psycopg_talks_to_the_server():
    connection.ensure_connection()
    link, calls = connection.connection, []
    with internals.before_each_exchange(link, lambda: calls.append(1)):
        link.execute("SELECT 1")
    link.execute("SELECT 1")
    assert calls == [1]


def test_we_hear_when_psycopg_drops_the_prepared_statements(rival):
    heard = []
    internals.when_prepared_statements_are_dropped(rival, lambda: heard.append(1))
    with rival.transaction(force_rollback=True):
        rival.execute("SELECT 1", prepare=True)
    assert (heard, rival.execute("SELECT FROM pg_prepared_statements").fetchall()) == ([1], [])


def test_call_in_sync_thread():
    async def ask():
        return threading.get_ident(), internals.call_in_sync_thread(threading.get_ident)

    of_loop, of_work = async_to_sync(ask)()
    assert of_loop != of_work == threading.get_ident()


def test_a_trip_after_a_stream_gives_each_statement_its_own_rows():
    connection.ensure_connection()
    list(connection.connection.cursor().stream("SELECT 1"))
    statements = db.Statement("SELECT generate_series(1, 2)"), db.Statement("SELECT 3")
    assert db.in_one_trip(*statements) == [[(1,), (2,)], [(3,)]]
