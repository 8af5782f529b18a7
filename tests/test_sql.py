"""SQL through the host, on real PostgreSQL and MariaDB servers."""

import os
import threading
from urllib.parse import quote

import httpx
import pytest
from support.databases import PASSWORD, Database, Relay
from support.server import until

pytestmark = pytest.mark.databases


@pytest.fixture(scope="module", params=["postgresql", "mysql"])
def database_server(request):
    yield (server := Database(request.param))
    server.close()


class Books:
    """A database of the test's own, which agents reach through a relay."""

    def __init__(self, server):
        self.server, self.name, self.relay = server, f"t{os.urandom(4).hex()}", Relay(server.port)
        self.is_postgresql = server.dialect == "postgresql"
        server.query(None, f"CREATE DATABASE {self.name}")
        place = f"127.0.0.1:{self.relay.port}/{self.name}?sslmode=disable"
        self.url = f"{server.dialect}://golem:{quote(PASSWORD)}@{place}"

    def clerk(self, name="a"):
        return f'Clerk("{name}","{self.url}")'

    def query(self, text):
        return self.server.query(self.name, text)

    def assert_transferred(self, ids_by_reference):
        moved = 10 * len(ids_by_reference)
        assert self.query("SELECT balance FROM accounts ORDER BY name") == [
            (1000 - moved,),
            (moved,),
        ]
        assert sorted(self.query("SELECT reference, id FROM transfers")) == sorted(
            ids_by_reference.items()
        )


@pytest.fixture
def books(database_server):
    yield (books := Books(database_server))
    books.relay.close()


@pytest.fixture
def server(shared_server):
    return shared_server("ledgers")


def test_a_transfer_killed_at_each_point_is_applied_once(start_server, books):
    server = start_server("ledgers")
    server.call(books.clerk("setup"), "open_accounts")

    def transfer(position):
        return server.call(books.clerk(position), "transfer", str(position), key="k")

    ids = {"0": transfer(0)}
    entries = server.oplog(books.clerk(0))
    first = next(entry["index"] for entry in entries if "SELECT accounts" in entry["summary"])
    for position in server.kill_at_each_position(
        books.clerk, transfer, range(first, len(entries)), "late"
    ):
        ids[str(position)] = transfer(position)
        books.assert_transferred(ids)
    assert len(ids) > 12
    assert any(server.oplog(books.clerk(position), "rewound") for position in ids)

    books.relay.sent.clear()
    assert [server.divergence(books.clerk(position)) for position in ids] == [None] * len(ids)
    assert books.relay.sent == []


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("fault", ["server killed", "connection cut"])
def test_a_fault_during_the_commit_itself_applies_it_once(start_server, books, fault, arrives):
    server, is_done = start_server("ledgers"), threading.Event()
    server.call(books.clerk(), "open_accounts")

    def on_send(data, forward):
        if b"COMMIT" not in data or is_done.is_set():
            return forward()
        if arrives:
            forward()
            until(lambda: books.query("SELECT * FROM transfers"))
        if fault == "server killed":
            server.kill()
        is_done.set()
        raise ConnectionResetError

    books.relay.on_send = on_send
    if fault == "server killed":
        with pytest.raises(httpx.TransportError):
            server.call(books.clerk(), "transfer", "x", key="k")
        is_done.wait(30)
        server.start()
    books.assert_transferred({"x": server.call(books.clerk(), "transfer", "x", key="k")})
    assert is_done.is_set()


@pytest.mark.parametrize("has_changed", [False, True])
def test_a_transaction_with_a_request_inside_goes_on_only_if_it_still_can(
    start_server, books, web, has_changed
):
    server = start_server("ledgers")
    server.call(books.clerk(), "open_accounts")
    code = """
        with orm.Session(engine) as session, session.begin():
            session.get(Account, "a").balance -= 10
            session.flush()
            post(web)
    """
    call = (books.clerk(), "run", code, {"web": web.url})
    web.fallback = lambda e: e.hold() if len(web.seen) == 1 else e.reply(b"")
    server.trigger(*call, key="k")
    until(lambda: web.seen)
    server.kill()
    books.query(f"UPDATE accounts SET balance = {500 if has_changed else 1000} WHERE name = 'a'")
    answer = server.start().post_call(*call, key="k").json()
    assert ("Nothing in the transaction took effect" in answer.get("error", "")) == has_changed
    assert books.query("SELECT balance FROM accounts WHERE name = 'a'") == [
        (500 if has_changed else 990,)
    ]
    server.call(books.clerk(), "transfer", "still works")


def test_a_regions_rerun_repeats_what_was_rolled_back_and_not_what_was_committed(
    server, books, web
):
    server.call(books.clerk(), "open_accounts")
    web.routes["/inner"] = lambda e: e.reply(b"", 200 if len(web.at("/inner")) > 1 else 400)
    web.routes["/last"] = lambda e: e.reply(b"", 200 if len(web.at("/last")) > 1 else 400)
    code = """
        with golem.atomic():
            first = self.transfer("first")
            with orm.Session(engine) as session, session.begin():
                session.get(Account, "a").balance -= 10
                session.get(Account, "b").balance += 10
                session.add(second := Transfer(reference="second"))
                session.flush()
                second = second.id
                post(web + "/inner")
            post(web + "/last")
        {"first": first, "second": second}
    """
    ids = server.call(books.clerk(), "run", code, {"web": web.url})
    books.assert_transferred(ids)
    assert (len(web.at("/inner")), server.divergence(books.clerk())) == (3, None)


def test_a_hidden_transaction_holds_no_lock_against_the_rerun(server, books, web):
    server.call(books.clerk(), "open_accounts")
    web.fallback = lambda e: e.hold() if len(web.seen) == 1 else e.reply(b"")
    code = """
        reader, writer = golem.sql.connect(url), golem.sql.connect(url)
        with golem.atomic():
            reader.execute("SELECT * FROM accounts FOR UPDATE"); reader.rollback()
            writer.execute("UPDATE accounts SET balance = balance + 1")
            post(web)
            writer.commit()
    """
    server.trigger(books.clerk(), "run", code, {"web": web.url}, key="k")
    until(lambda: web.seen)
    server.crash(books.clerk())
    server.call(books.clerk(), "run", code, {"web": web.url}, key="k")
    assert books.query("SELECT balance FROM accounts ORDER BY name") == [(1001,), (1,)]


def test_values_come_back_as_the_usual_driver_gives_them(server, books):
    columns = (
        "n numeric(30, 10), d date, t time(6), j json, f double precision, i bigint, s text, z int"
    )
    if books.is_postgresql:
        columns += ", b bytea, at timestamptz, span interval, u uuid, many int[]"
        more = ", moment.replace(tzinfo=datetime.UTC), datetime.timedelta(3, 5)"
        more += ", uuid.UUID(int=7), [1, None]"
    else:
        columns, more = columns + ", b blob, at datetime(6)", ", moment"
    books.query(f"CREATE TABLE things ({columns})")
    code = f"""
        import datetime, decimal, uuid
        moment = datetime.datetime(2030, 1, 2, 3, 4, 5, 678)
        row = [decimal.Decimal("12345678901234567890.0000000001"), moment.date(), moment.time(),
               {{"a": [1, None]}}, 0.1, -2**63, "it's 100% é'); --", None, b"\\x00\\xff'"{more}]
        with golem.sql.connect(url) as connection:
            connection.execute(f"INSERT INTO things VALUES ({{', '.join(['%s'] * len(row))}})", row)
            cursor = connection.execute("SELECT * FROM things")
            assert cursor.description[0][:2] == ("n", golem.sql.NUMBER)
        repr(cursor.fetchall())
    """
    through_host = server.call(books.clerk(), "run", code)
    usual = books.query("SELECT * FROM things")
    assert through_host == repr(usual).replace(
        "zoneinfo.ZoneInfo(key='Etc/UTC')", "datetime.timezone.utc"
    ).replace("zoneinfo.ZoneInfo(key='UTC')", "datetime.timezone.utc")
    assert (str(usual[0][0]), usual[0][6:9]) == (
        "12345678901234567890.0000000001",
        ("it's 100% é'); --", None, b"\x00\xff'"),
    )
    assert (
        server.divergence(books.clerk()),
        PASSWORD in str(server.oplog(books.clerk(), "turn")),
    ) == (None, False)


def test_sqlalchemys_types_reflection_and_savepoints_work(server, books):
    code = """
        import datetime, decimal, enum, uuid
        import sqlalchemy as sa
        Colour = enum.Enum("Colour", "red green")
        values = [
            (sa.JSON, {"a": ["b", None]}), (sa.JSON, "just text"), (sa.Boolean, True),
            (sa.Numeric(9, 2), decimal.Decimal("1.50")), (sa.Numeric(9, 2, asdecimal=False), 1.5),
            (sa.Double, 0.1), (sa.LargeBinary, b"\\xff"), (sa.Date, datetime.date(2030, 1, 2)),
            (sa.Time, datetime.time(3, 4)), (sa.DateTime, datetime.datetime(2030, 1, 2, 3, 4)),
            (sa.Interval, datetime.timedelta(2)), (sa.Uuid, uuid.UUID(int=7)),
            (sa.Enum(Colour), Colour.green), (sa.Text, None),
        ]
        table = sa.Table("all_types", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True),
                         *(sa.Column(f"c{n}", kind) for n, (kind, _) in enumerate(values)))
        table.create(engine)
        row = {f"c{n}": value for n, (_, value) in enumerate(values)}
        with engine.begin() as connection:
            connection.execute(table.insert(), [row, row])
            try:
                with connection.begin_nested():
                    connection.execute(table.insert(), {"id": 1})
            except sa.exc.IntegrityError:
                query = sa.select(table).where(table.c.c0["a"][0].as_string() == "b")
                rows = connection.execute(query).all()
        reflected = sa.inspect(engine).get_columns("all_types")
        [repr(list(rows[1][1:])), repr(list(row.values())), len(reflected)]
    """
    read, written, reflected = server.call(books.clerk(), "run", code)
    assert (read, reflected) == (written, 15)


def test_autocommit_takes_effect_once_and_runs_what_no_transaction_can(start_server, books):
    server = start_server("ledgers")
    books.query("CREATE TABLE marks (n int)")
    code = """
        connection = golem.sql.connect(url, autocommit=True)
        connection.execute("INSERT INTO marks VALUES (%s)", [n]).rowcount
    """

    def mark(position):
        return server.call(books.clerk(position), "run", code, {"n": position}, key="k")

    assert {
        mark(position)
        for position in server.kill_at_each_position(books.clerk, mark, range(5, 8), "late")
    } == {1}
    assert sorted(books.query("SELECT n FROM marks")) == [(5,), (6,), (7,)]
    tidy = "VACUUM marks" if books.is_postgresql else "OPTIMIZE TABLE marks"
    server.call(
        books.clerk(), "run", f"golem.sql.connect(url, autocommit=True).execute('{tidy}').close()"
    )


def test_errors_are_the_db_apis_and_the_servers_own_credentials_are_not_lent(start_server, books):
    server = start_server("ledgers", env={"PGPASSWORD": PASSWORD})
    never = "with golem.retry(golem.RetryPolicy.never()): golem.sql.connect"
    for code, expected in [
        ("golem.sql.connect(url).execute('SELEKT')", "ProgrammingError"),
        ("golem.sql.connect(url).execute('SELECT %s', [object()])", "ProgrammingError"),
        ("golem.sql.connect(url).execute('SELECT %s, %s', [1])", "ProgrammingError"),
        (f"{never}(url.replace(':p%40ss%20word', ''))", "OperationalError"),
        (f"{never}(url.replace('disable', 'require'))", "OperationalError"),
        ("golem.sql.connect(url.replace('127.0.0.1', '%2Ftmp'))", "InterfaceError"),
        ("golem.sql.connect(url + '&passfile=x')", "InterfaceError"),
    ]:
        assert server.failure(books.clerk(), "run", code)["type"] == f"golem.sql.{expected}", code


def test_a_transaction_that_always_loses_its_connection_ends_in_an_error(server, books):
    books.query("CREATE TABLE marks (id serial, n int)")
    cut = "SELECT pg_terminate_backend(pg_backend_pid())"
    code = """
        with golem.sql.connect(url) as connection:
            connection.execute("INSERT INTO marks (n) VALUES (1) RETURNING id")
            connection.execute(cut)
    """
    given = {"cut": cut if books.is_postgresql else "KILL connection_id()"}
    assert "Nothing in the" in server.failure(books.clerk(), "run", code, given)["error"]
    assert len(server.oplog(books.clerk(), "rewound")) == 5


def test_a_regions_rerun_never_gets_another_statements_answer(server, books, web):
    books.query("CREATE TABLE marks (n int)")
    web.fallback = lambda e: e.reply(b"", 200 + len(web.seen))
    code = """
        connection = golem.sql.connect(url)
        with golem.atomic():
            run = post(web) - 200
            connection.execute("INSERT INTO marks VALUES (%s)", [run])
            if run == 2:
                connection.execute("INSERT INTO marks VALUES (0)")
            connection.commit()
            assert run > 1
        run
    """
    assert server.call(books.clerk(), "run", code, {"web": web.url}) == 3
    assert "other statements" in str(server.oplog(books.clerk(), "rewound"))
    assert (books.query("SELECT n FROM marks"), server.divergence(books.clerk())) == ([(1,)], None)


def test_a_transaction_begun_in_words_can_be_rolled_back(server, books):
    books.query("CREATE TABLE marks (n int)")
    beginnings = ["START TRANSACTION READ WRITE", "/* tag */ BEGIN; -- note", "COMMIT AND CHAIN"]
    beginnings += [
        "BEGIN ISOLATION LEVEL SERIALIZABLE" if books.is_postgresql else "SET autocommit=0"
    ]
    code = """
        for beginning in beginnings:
            connection = golem.sql.connect(url, autocommit=True)
            for text in beginning, "INSERT INTO marks VALUES (1)", "ROLLBACK":
                connection.execute(text)
        with golem.sql.connect(url, autocommit=True) as connection:
            connection.execute("START TRANSACTION READ ONLY")
            connection.execute("SELECT * FROM marks")
        with golem.sql.connect(url, autocommit=True) as connection:
            connection.execute("START TRANSACTION READ ONLY")
            connection.execute("INSERT INTO marks VALUES (2)")
    """
    error = server.failure(books.clerk(), "run", code, {"beginnings": beginnings})["error"]
    assert ("only transaction" in error.lower(), books.query("SELECT n FROM marks")) == (True, [])


@pytest.mark.parametrize("database_server", ["postgresql"], indirect=True)
def test_postgresql_runs_scripts_and_procedures_that_commit(server, books):
    code = """
        connection = golem.sql.connect(url)
        connection.execute("BEGIN; CREATE TABLE marks (n int); COMMIT")
        connection.execute("INSERT INTO marks VALUES (1)")
        connection.rollback()
        connection.autocommit = True
        connection.execute("DO $$ BEGIN INSERT INTO marks VALUES (2); COMMIT; END $$").close()
    """
    server.call(books.clerk(), "run", code)
    assert books.query("SELECT n FROM marks") == [(2,)]


def test_a_new_connection_has_the_old_ones_settings(start_server, books):
    server = start_server("ledgers")
    if books.is_postgresql:
        steps = [["SET app.a = %s", ["x"]], ["SET work_mem = '9MB'"], ["RESET work_mem"]]
        query = "SELECT current_setting('app.a'), current_setting('work_mem')"
    else:
        books.query(f"CREATE DATABASE {books.name}_b")
        steps, query = [["SET @a = %s", ["x"]], [f"USE {books.name}_b"]], "SELECT @a, database()"
    code = """
        connection = golem.sql.connect(url, autocommit=True)
        for step in steps: connection.execute(*step)
    """
    server.call(books.clerk(), "run", code, {"steps": steps})
    ask = (books.clerk(), "run", "connection.execute(query).fetchone()", {"query": query})
    before = server.call(*ask)
    assert (before[0], server.restart().call(*ask)) == ("x", before)
    assert books.is_postgresql or not books.query(f"SHOW TABLES FROM {books.name}_b")


def test_sqlalchemy_reflects_indexes_and_heeds_its_options(server, books):
    books.query("CREATE TABLE marks (id int PRIMARY KEY, n int)")
    books.query("CREATE INDEX by_n ON marks (n)")
    code = """
        import sqlalchemy as sa
        marks = sa.Table("marks", sa.MetaData(), autoload_with=engine)
        own = sa.create_engine(engine.url, json_deserializer=lambda text: "mine")
        with own.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
            if own.name == "postgresql":
                words = sa.func.unnest(sa.literal(["a"], sa.ARRAY(sa.Text)))
                root = sa.type_coerce(sa.func.sqrt(2), sa.Numeric(5, 2))
                row = connection.execute(sa.select(words, root, sa.cast({}, sa.JSON))).one()
                assert [*map(str, row)] == ["a", "1.41", "mine"], row
            level = connection.get_isolation_level()
        [level, *(index.name for index in marks.indexes)]
    """
    assert server.call(books.clerk(), "run", code) == ["SERIALIZABLE", "by_n"]


def test_no_part_of_a_badly_quoted_password_is_journaled(server, books):
    code = "golem.sql.connect('postgresql://me:12/' + 'SECRET'.lower() + '@127.0.0.1/shop')"
    assert "%2F" in server.failure(books.clerk(), "run", code)["error"]
    assert "secret" not in str(server.oplog(books.clerk()))
