"""Machines that share an object store: a real SeaweedFS on loopback, and a journal folder for each machine."""

import contextlib
import http.client
import http.server
import itertools
import os
import random
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import lancedb
import pytest
from runs import drive, listing, opening, user, work
from stores import eventually, open_pager

from pager.backends import Record, chunks, disk, flusher, lance, store, tables
from pager.cli import main
from pager.errors import PagerError, StoreError

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")
HOST = "127.0.0.1"


def free_ports(count):
    """SeaweedFS also takes each port plus 10,000."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(12_000, 22_000)
        with contextlib.suppress(OSError), socket.socket() as one, socket.socket() as other:
            one.bind((HOST, port))
            other.bind((HOST, port + 10_000))
            ports.add(port)
    return ports


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    master, volume, filer, s3 = free_ports(4)
    folder = tmp_path_factory.mktemp("seaweed")
    flags = f"""-ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.volumeSizeLimitMB=64 -volume.max=32
        -master.port={master} -volume.port={volume} -filer.port={filer} -s3 -s3.port={s3} -s3.port.iceberg=0"""
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    keys = os.environ | {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    with subprocess.Popen(["weed", "server", f"-dir={folder}", *flags.split()], env=keys, **quiet) as server:
        try:
            eventually(lambda: listening(s3))
            shell = ["weed", "shell", f"-master={HOST}:{master}"]
            subprocess.run(shell, input=b"s3.bucket.create -name pager\n", check=True, timeout=60, **quiet)
            keys = {"access_key_id": "test", "secret_access_key": "test"}
            yield {"endpoint": f"http://{HOST}:{s3}", "region": "us-east-1", "allow_http": "true"} | keys
        finally:
            server.kill()


@pytest.fixture
def uri(request):
    return f"s3://pager/{request.node.name}"


@pytest.fixture
def on(options, uri, tmp_path, monkeypatch):
    """Opens a pager on a named machine."""
    monkeypatch.setattr(flusher, "TICK_SECONDS", 0.1)
    monkeypatch.setattr(flusher, "SYNC_SECONDS", 0.3)
    monkeypatch.setattr(store, "IDLE_SECONDS", 0)  # so that nothing calls the server once it has gone

    def on(machine, session="s", changed=None, **more):
        return open_pager(
            uri, session, storage_options=options | {"journal": tmp_path / machine} | (changed or {}), **more
        )

    return on


def test_a_session_moves_between_machines_and_is_forgotten_on_all(on, options, uri, tmp_path, capsys):
    history = opening() + work(25)
    with on("a") as pager:
        pager.pin("Never touch prod.")
        window = drive(pager, history, tools=[])[-1]
    with on("b") as pager:
        assert pager.fit(history, tools=[]).messages == window.messages
        assert pager.read(pager.search("row_3_4")[0].id) == listing(3)
        window = drive(pager, history := history + work(10, 25), tools=[])[-1]
    with on("a") as pager:
        assert pager.fit(history, tools=[]).messages == window.messages
        id = pager.search("row_30_4")[0].id
    db = lancedb.connect(uri, storage_options=options)
    (log,) = (name for name in db.list_tables().tables if name.startswith("log"))
    rows = db.open_table(log).to_arrow()["row"].to_pylist()
    assert len(rows) == len(set(rows))

    flags = [f"--storage-option={key}={value}" for key, value in (options | {"journal": tmp_path / "c"}).items()]
    assert main(["sessions", "--store", uri + "-absent", *flags]) == 1
    assert main(["forget", "s", "--store", uri, *flags]) == 0
    with on("b") as pager:
        assert list(pager.events) == []
        with pytest.raises(PagerError, match="no page"):
            pager.read(id)
    assert not any(b"row_3_4" in path.read_bytes() for path in (tmp_path / "b").rglob("journal.db*"))


def test_machines_that_start_together_share_facts(on):
    def start(machine):
        pager = on(machine, machine, namespace="team")
        pager.facts.write(f"{machine} is up", key=machine)
        return pager

    with ThreadPoolExecutor(2) as pool:
        a, b = pool.map(start, "ab")
    with a, b:
        eventually(lambda: len(a.facts.active()) == len(b.facts.active()) == 2)
        b.facts.write("a is down", key="a")
        eventually(lambda: {fact.content for fact in a.facts.active()} == {"a is down", "b is up"})


@contextlib.contextmanager
def relay(endpoint, before):
    """Another endpoint for the same server. It calls `before` with each request's method and path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            before(self.command, self.path)
            with contextlib.closing(http.client.HTTPConnection(endpoint.removeprefix("http://"))) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                reply = server.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.read())

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    with http.server.ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://{HOST}:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("moment", range(1, 7))
def test_a_creator_that_stalls_overwrites_nothing(options, moment):
    """Before one of its requests about the shared table, a rival creates the store and writes to it."""
    uri, requests, rivals = f"s3://pager/stalled-{moment}", itertools.count(1), []
    records = [Record(id, "scope", "kind", "", b"") for id in "123"]

    def before(method, path):
        if "pages.lance" in path and next(requests) == moment:
            rivals.append(lance.LanceBackend(uri, options))
            rivals[0].write([], records[:1])

    with relay(options["endpoint"], before) as endpoint:
        stalled = lance.LanceBackend(uri, options | {"endpoint": endpoint})
        stalled.write([], records[1:2])
    rivals[0].write([], records[2:])
    assert lance.LanceBackend(uri, options).records("scope")[0] == records
    db = lancedb.connect(uri, storage_options=options)  # SeaweedFS goes on listing the folder of a dropped table
    assert sum(tables.existing(db, name) is not None for name in db.list_tables().tables) == 3


def test_a_store_of_format_1_keeps_its_tables(on, options, uri):
    db = lancedb.connect(uri, storage_options=options)
    for name, schema in {"log": lance._LOG, "pages": chunks.SCHEMA}.items():
        tables.create(db, name, schema)
    with on("a") as pager:
        pager.add(user("hello"))
    assert sorted(db.list_tables().tables) == ["log", "pages"] and db.open_table("pages").count_rows() == 1


def test_records_that_a_machine_has_packed_are_not_pulled_again(on, monkeypatch):
    monkeypatch.setattr(flusher, "LOOSE_RECORDS", 0)
    monkeypatch.setattr(disk, "UNTIDY", 1)
    with on("a") as pager:
        drive(pager, opening() + work(12), tools=[])
        events = list(pager.events)
    for machine in "ab":
        with on(machine) as pager:
            assert list(pager.events) == events


def test_wrong_keys_and_foreign_tables_are_refused(on, options, uri):
    with pytest.raises(StoreError, match="cannot open") as refusal:
        on("a", changed={"secret_access_key": "mistaken"})
    assert "mistaken" not in str(refusal.value)
    db = lancedb.connect(uri, storage_options=options)
    db.create_table("pages", [{"title": "theirs"}])
    with pytest.raises(StoreError, match="not a pager store"):
        on("a")
    assert db.list_tables().tables == ["pages"] and db.open_table("pages").version == 1
