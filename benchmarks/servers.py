"""Starts a private PostgreSQL and Redis, which can be crashed. Both must be installed, and need not be running.

`python -m benchmarks.servers COMMAND...` runs a command, such as the tests, with the pair to itself.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg
import redis

from scripts.environment import find_program


class Server:
    def __init__(self, command: list[Any], url: str, ping: Callable[[str], object], fatal: int, **options: Any) -> None:
        self.url, self._command, self._ping, self._fatal, self._options = url, command, ping, fatal, options

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, **self._options)
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(psycopg.OperationalError, redis.ConnectionError):
                self._ping(self.url)
                return
            time.sleep(0.1)
        raise RuntimeError(f"{self._command[0]} did not start.")

    def crash(self) -> None:
        """Kill the server without letting it save anything or tell its clients."""
        self.process.send_signal(self._fatal)
        self.process.wait(60)


def are_installed() -> bool:
    return all(map(find_program, ("initdb", "redis-server")))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def postgresql(*settings: str) -> Iterator[Server]:
    """Run a new PostgreSQL cluster. It listens only on a socket in its own folder, so it needs no password."""
    initdb = find_program("initdb")
    if initdb is None:
        raise SystemExit("Please install PostgreSQL's server.")
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        cluster = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync", "data"]
        subprocess.run([initdb, *cluster], check=True, **options)
        settings = ("listen_addresses=", f"unix_socket_directories={folder}", "log_min_messages=panic", *settings)
        command = [Path(initdb).resolve().with_name("postgres"), "-D", "data", *(f"--{each}" for each in settings)]
        url = f"postgres://postgres@{quote(folder, safe='')}/postgres"
        # SIGQUIT ends all its processes with no checkpoint, so the next start has to recover from the log.
        server = Server(command, url, lambda url: psycopg.connect(url).close(), signal.SIGQUIT, **options)
        with _running(server):
            yield server


@contextmanager
def empty_redis() -> Iterator[Server]:
    """Run a Redis without persistence, so that it is empty after every start."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--databases", "1024"]
    url = f"redis://127.0.0.1:{port}/0"
    with (
        tempfile.TemporaryDirectory(prefix="redis-") as folder,
        _running(Server(command, url, _ping_redis, signal.SIGKILL, cwd=folder, stdout=subprocess.DEVNULL)) as server,
    ):
        yield server


def _ping_redis(url: str) -> None:
    with redis.Redis.from_url(url) as client:
        client.ping()


@contextmanager
def _running(server: Server) -> Iterator[Server]:
    try:
        server.start()
        yield server
    finally:
        server.crash()


if __name__ == "__main__":
    with postgresql("fsync=off", "statement_timeout=120s") as database, empty_redis() as broker:
        urls = {"HEADROOM_TEST_DATABASE_URL": database.url, "HEADROOM_TEST_BROKER_URL": broker.url}
        status = subprocess.call(sys.argv[1:], env=os.environ | urls)
    sys.exit(status)
