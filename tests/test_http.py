"""Outgoing HTTP: keys, retries, interrupted responses, TLS, pooling and proxies."""

import contextlib
import gzip
import select
import socket
import time

import pytest
from support.server import until
from support.web import Web, fresh_word

FETCH = """
    import http.client, urllib.request
    received = b""
    try:
        with urllib.request.urlopen(url, b"body", timeout=timeout) as response:
            while part := response.read1():
                received += part
                print("got", received.decode())
    except (OSError, http.client.HTTPException) as error:
        received += f" then {getattr(error, 'reason', error)!r}".encode()
    received.decode()
"""


@pytest.fixture
def server(shared_server):
    return shared_server("basics")


def fetch(server, name, url, timeout=60, **options):
    return server.call(f"Script({name})", "run", FETCH, {"url": url, "timeout": timeout}, **options)


def in_turn(*handlers):
    remaining = iter(handlers)
    return lambda exchange: next(remaining)(exchange)


def test_each_request_has_its_own_key_and_the_librarys_own_is_kept(server, name, web):
    code = """
        from urllib.request import Request, urlopen
        for headers in {}, {}, {"Idempotency-Key": "mine", "Authorization": "Bearer hush"}:
            urlopen(Request(url, headers=headers)).read()
    """
    server.call(f"Script({name})", "run", code, {"url": web.url})
    keys = [seen.key for seen in web.seen]
    assert (len(set(keys)), keys[2], web.seen[2].headers["authorization"]) == (
        3,
        "mine",
        "Bearer hush",
    )
    assert "hush" not in str(server.oplog(f"Script({name})", "turn"))
    assert len({seen.connection for seen in web.seen}) == 1


def test_requests_and_responses_pass_through_unchanged(server, name, web):
    packed = gzip.compress(b"x" * 1000)
    web.fallback = lambda e: e.reply(
        packed, 302, location="/elsewhere", content_encoding="gzip", set_cookie="a=b"
    )
    code = """
        import http.client
        connection, got = http.client.HTTPConnection("localhost", port), []
        for method, body in ("PUT", iter([b"in ", b"parts"])), ("HEAD", None):
            connection.request(method, "/a%2Fb/../c?q=%20+&q", body)
            response = connection.getresponse()
            got.append([response.status, response.getheader("location"), response.read().hex()])
        got
    """
    got = server.call(f"Script({name})", "run", code, {"port": web.port})
    assert got == [[302, "/elsewhere", packed.hex()], [302, "/elsewhere", ""]]
    put, head = web.seen
    assert (put.path, put.body, put.headers["host"]) == (
        "/a%2Fb/../c?q=%20+&q",
        b"in parts",
        f"localhost:{web.port}",
    )
    assert set(head.headers) == {"host", "accept-encoding", "idempotency-key"}


def test_large_bodies_go_both_ways(server, name, web):
    web.fallback = lambda exchange: exchange.reply(exchange.body * 2)
    code = """
        import os, urllib.request
        sent = os.urandom(20_000_000)
        urllib.request.urlopen(url, sent).read() == sent * 2
    """
    assert server.call(f"Script({name})", "run", code, {"url": web.url}) is True
    assert server.divergence(f"Script({name})") is None


def test_a_lost_connection_is_retried_under_the_same_key(server, name, web):
    web.fallback = in_turn(*[lambda e: e.hang_up()] * 2, lambda e: e.reply(b"third time"))
    assert fetch(server, name, web.url) == "third time"
    assert (len(web.seen), len({seen.key for seen in web.seen})) == (3, 1)


def test_a_refused_connection_is_raised_where_it_was_made_live_and_on_replay(server, name):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = fetch(server, name, f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert "ConnectionRefusedError" in result
    assert len(server.oplog(f"Script({name})", "retried")) == 3
    assert server.divergence(f"Script({name})") is None


def test_the_clients_own_timeout_fires(server, name, web):
    web.fallback = lambda exchange: exchange.hold()
    assert "TimeoutError" in fetch(server, name, web.url, timeout=0.3)


@pytest.mark.parametrize(
    ("again", "expected"),
    [
        ([b"on", b"e two"], "one two"),
        ([b"uno dos"], "one  then ConnectionResetError"),
        ([b"on"], "one  then ConnectionResetError"),
    ],
)
@pytest.mark.parametrize("cause", ["server killed", "sender hung up"])
def test_a_cut_off_response_goes_on_only_if_it_begins_the_same(
    start_server, server, name, web, cause, again, expected
):
    is_killed = cause == "server killed"

    def first(exchange):
        exchange.begin(transfer_encoding="chunked")
        exchange.chunk(b"one ")
        until(lambda: has_printed)
        exchange.hold() if is_killed else exchange.hang_up()

    web.fallback, has_printed = in_turn(first, lambda e: e.stream(again)), False
    server = start_server("basics") if is_killed else server
    fetch(server, name, web.url, key="k", mode="schedule")
    has_printed = until(lambda: "got one" in server.output(f"Script({name})"))
    if is_killed:
        server.restart()
    assert fetch(server, name, web.url, key="k").startswith(expected)
    assert (len(web.seen), len({seen.key for seen in web.seen})) == (2, 1)
    assert server.divergence(f"Script({name})") is None


def test_downtime_does_not_count_towards_a_timeout(start_server, name, web):
    server, word = start_server("basics"), fresh_word()
    web.fallback = in_turn(lambda e: e.hold(), lambda e: e.reply(word.encode()))
    fetch(server, name, web.url, timeout=3, key="k", mode="schedule")
    until(lambda: web.seen)
    server.kill()
    time.sleep(3.2)
    assert fetch(server.start(), name, web.url, timeout=3, key="k") == word
    assert (len(web.seen), len({seen.key for seen in web.seen})) == (2, 1)


def test_a_request_in_flight_outlives_its_agents_process(server, name, web):
    crashed = []
    web.fallback = lambda exchange: until(lambda: crashed) and exchange.reply(b"once")
    fetch(server, name, web.url, key="k", mode="schedule")
    until(lambda: web.seen)
    crashed.append(server.crash(f"Script({name})"))
    assert (fetch(server, name, web.url, key="k"), len(web.seen)) == ("once", 1)


def test_certificates_are_verified_whatever_the_agent_asks(
    start_server, server, name, tls_web, authority, ca_file
):
    code = """
        import ssl, urllib.request
        urllib.request.urlopen(url, context=ssl._create_unverified_context())
    """
    error = server.failure(f"Script({name})", "run", code, {"url": tls_web.url})["error"]
    assert ("CERTIFICATE_VERIFY_FAILED" in error, "--ca-file" in error, tls_web.seen) == (
        True,
        True,
        [],
    )

    trusting = start_server("basics", f"--ca-file={ca_file}")
    assert [len(fetch(trusting, name, tls_web.url)) for _ in range(3)] == [10] * 3
    assert len({seen.connection for seen in tls_web.seen}) == 1
    with Web(authority, hostname="other.test") as impostor:
        assert "SSLCertVerificationError" in fetch(trusting, name, impostor.url)


def tunnel(exchange):
    with socket.create_connection(("127.0.0.1", int(exchange.path.split(":")[1]))) as upstream:
        exchange.begin()
        other = {exchange.connection: upstream, upstream: exchange.connection}
        with contextlib.suppress(OSError):
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
    exchange.close_connection = True


def test_the_servers_proxy_settings_apply(start_server, name, web, tls_web, ca_file):
    with Web() as proxy, Web() as exempt:
        proxy.fallback = lambda e: tunnel(e) if e.command == "CONNECT" else e.reply(b"by proxy")
        env = {
            "HTTP_PROXY": proxy.url,
            "HTTPS_PROXY": proxy.url,
            "NO_PROXY": f"127.0.0.1:{exempt.port}",
        }
        server = start_server("basics", env={**env, "SSL_CERT_FILE": str(ca_file)})
        assert fetch(server, name, f"{web.url}/a") == "by proxy"
        fetch(server, name, tls_web.url)
        fetch(server, name, exempt.url)
    assert [(seen.method, seen.path) for seen in proxy.seen] == [
        ("POST", f"{web.url}/a"),
        ("CONNECT", f"localhost:{tls_web.port}"),
    ]
    assert (len(web.seen), len(tls_web.seen), len(exempt.seen)) == (0, 1, 1)
