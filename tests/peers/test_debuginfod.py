"""debuginfod's cache and servers. The server here is our own, on loopback."""

import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import FIXTURES, as_json, dynoscope, line_marked, record_exactly, run

SOURCE = FIXTURES / "planted/inlined.cpp"
COSTLY = line_marked(SOURCE, "costly")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        contents = self.server.files.get(self.path)
        if contents is None:
            self.send_error(404)
        else:
            self.server.answer(self, contents)

    def log_message(self, *_):
        pass

    def send_whole(self, contents, length=None):
        self.send_response(200)
        self.send_header("Content-Length", str(length or len(contents)))
        self.end_headers()
        self.wfile.write(contents)

    def fail(self, _):
        self.send_error(500)

    def hang(self, _):
        self.server.is_over.wait()

    def stall(self, contents):
        self.send_whole(contents[:100], len(contents))
        self.server.is_over.wait()

    def cut_off(self, contents):
        self.send_whole(contents[:100], len(contents))

    def send_page(self, _):
        self.send_whole(b"<html>Sign in to this network</html>")

    def send_another_build(self, _):
        self.send_whole((FIXTURES / "flow").read_bytes())


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "2")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.asked = {}, []
        server.answer = Handler.send_whole
        server.is_over = threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.is_over.set()
        server.shutdown()


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def publish(server, path):
    """Moves a file to the server, and returns the path that it is asked for by."""
    address = f"/buildid/{build_id(path)}/debuginfo"
    server.files[address] = Path(path).read_bytes()
    os.remove(path)
    return address


def build_stripped():
    run("g++", "-O2", "-g", "-Wl,--build-id", SOURCE, "-o", "whole")
    run("strip", "whole", "-o", "program")


def test_a_server_is_asked_only_if_it_is_named_and_only_once(
    server, tmp_path, monkeypatch
):
    build_stripped()
    address = publish(server, "whole")
    raw = record_exactly(tmp_path / "program", tmp_path, 500)
    assert as_json("lines", "-p", raw)["lines"] == []
    assert server.asked == []

    monkeypatch.setenv("DEBUGINFOD_URLS", f"{server.url}/empty {server.url}/")
    dynoscope("record", "--exact", "-o", "out", "--", "./program", 500)
    asked_at_first = list(server.asked)
    again = as_json("lines", "-p", raw)
    monkeypatch.delenv("DEBUGINFOD_URLS")
    from_cache = as_json("lines", "-p", raw)

    for listed in (as_json("lines", "out"), again, from_cache):
        assert listed["lines"][0]["line"] == COSTLY
    assert "survey(" in dynoscope("functions", "out").stdout
    assert asked_at_first.count(address) == 1
    assert server.asked == asked_at_first
    cached = tmp_path / "cache" / build_id("program") / "debuginfo"
    assert cached.read_bytes() == server.files[address]


def test_the_cache_is_where_gdb_has_it(server, tmp_path, monkeypatch):
    build_stripped()
    monkeypatch.delenv("DEBUGINFOD_CACHE_PATH")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    folder = tmp_path / "home/.cache/debuginfod_client" / build_id("program")
    folder.mkdir(parents=True)
    os.rename("whole", folder / "debuginfo")

    dynoscope("record", "--exact", "-o", "out", "--", "./program", 500)

    assert as_json("lines", "out")["lines"][0]["line"] == COSTLY


def test_a_supplement_comes_from_the_server_too(server, monkeypatch):
    run("g++", "-O2", "-g", "-Wl,--build-id", SOURCE, "-o", "whole")
    shutil.copy("whole", "twin")
    run("dwz", "-m", "common", "-M", "/usr/lib/debug/.dwz/none", "whole", "twin")
    run("strip", "whole", "-o", "program")
    publish(server, "whole")
    publish(server, "common")
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url)

    dynoscope("record", "--exact", "-o", "out", "--", "./program", 500)

    top = as_json("lines", "out")["lines"][0]
    assert (top["line"], top["function"]) == (COSTLY, "occurrences")


@pytest.mark.parametrize(
    "answer",
    [
        Handler.fail,
        Handler.hang,
        Handler.stall,
        Handler.cut_off,
        Handler.send_page,
        Handler.send_another_build,
    ],
)
def test_a_failing_server_costs_only_the_lines(answer, server, tmp_path, monkeypatch):
    build_stripped()
    publish(server, "whole")
    raw = record_exactly(tmp_path / "program", tmp_path, 2000)
    without_server = dynoscope("lines", "-p", raw).stdout
    server.answer = answer
    monkeypatch.setenv("DEBUGINFOD_URLS", server.url.replace("//", "//me:walrus@"))

    done = dynoscope("lines", "-p", raw, timeout=60)

    assert done.stdout == without_server
    assert re.search(r"program: source lines are missing for 9\d\.\d%", done.stderr)
    assert f"127.0.0.1:{server.server_port}" in done.stderr
    assert "walrus" not in done.stderr
    assert not (tmp_path / "cache" / build_id("program")).exists()
