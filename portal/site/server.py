"""Runs a whole portal for `up`: a web server, and beside it the background tasks and a local runner."""

import resource
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from django.conf import settings
from django.core.management import CommandError
from django.db import DatabaseError, InterfaceError, OperationalError, connection
from waitress.server import create_server

from portal.core import local, locks
from portal.people import reach
from portal.profiles.services import MAX_UPLOAD_BYTES
from portal.site import children, first_start, health, presence, processes
from portal.site.intake.channel import Channel

_DESCRIPTORS = 16384


def serve(host: str, port: int, *, with_examples: bool, with_runner: bool) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP."""
    with _explained_errors(), _only_up() as lock, _listen(host, port) as listener:
        password = processes.start_web()
        url = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{listener.getsockname()[1]}"
        local.publish(local.LocalPortal(url, first_start.owner_token()))
        if with_examples:
            first_start.submit_examples()
        first_start.keep_field_current(may_load=with_examples)
        is_exposed = not reach.is_loopback(listener.getsockname()[0])
        _start_waitress(listener, is_exposed)
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: stopping.set())
        _announce(url, password, is_exposed)
        kept = [children.Child(children.background_tasks)]
        if with_runner:
            kept.append(children.Child(partial(children.local_runner, url, stopping)))
        _supervise(kept, lock, stopping)
        print("Stopped.")


def _start_waitress(listener: socket.socket, is_exposed: bool) -> None:
    application = processes.application()
    server = create_server(
        reach.exposed(application) if is_exposed else application,
        sockets=[listener],
        threads=8,
        # Every runner and reader keeps one open, and select() stops at 1,024.
        connection_limit=_connection_limit(),
        asyncore_use_poll=True,
        max_request_body_size=MAX_UPLOAD_BYTES + settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        clear_untrusted_proxy_headers=False,  # They show that the portal can be reached from elsewhere.
    )
    server.channel_class = Channel  # type: ignore[union-attr]
    threading.Thread(target=server.run, daemon=True).start()


def _supervise(kept: list[children.Child], lock: locks.Lock, stopping: threading.Event) -> None:
    """Start each child again whenever it has exited, and end them all at the end."""
    with _surviving_outages(), ExitStack() as stack:
        for child in kept:
            stack.callback(child.stop)
        while not stopping.is_set():
            with _surviving_outages():
                _acquire(lock)  # PostgreSQL forgets it in a restart.
                for child in kept:
                    child.keep_running()
            stopping.wait(settings.TICK_SECONDS)


def _announce(url: str, password: str | None, is_exposed: bool) -> None:
    sign_in = f"Sign in as {first_start.ADMIN} with the password {password}" if password else first_start.how_to_reset()
    lines = [f"Headroom is at {url}/", sign_in, f"Its data is in {settings.HOME}. Ctrl-C stops it."]
    if not settings.IS_OPEN and (settings.IS_PRIVATE or is_exposed):
        lines.append("Reading needs a sign-in. HEADROOM_READING=open lets anyone read.")
    print(*lines, sep="\n", flush=True)


@contextmanager
def _explained_errors() -> Iterator[None]:
    try:
        yield
    except (OperationalError, OSError) as error:
        raise CommandError(f"{health.diagnose(error) or 'The portal cannot start.'}\n{error}") from None


@contextmanager
def _only_up() -> Iterator[locks.Lock]:
    """Keep a second `up` off the home and off the database."""
    try:
        with local.only_up(), locks.named("up") as lock:
            _acquire(lock)
            yield lock
    except local.AlreadyRunning:
        raise CommandError(f"A portal is already running on {settings.HOME}. Set another HEADROOM_HOME.") from None


def _acquire(lock: locks.Lock) -> None:
    if not lock.acquire(wait=False):
        raise CommandError(presence.OTHER_HOME)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None


def _connection_limit() -> int:
    """Raise the limit on open files, and return how many connections fit: each takes a socket and up to two files."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if allowed < min(most, _DESCRIPTORS):
        allowed = min(most, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, most))
    return min(allowed, _DESCRIPTORS) // 4


@contextmanager
def _surviving_outages() -> Iterator[None]:
    """If the database or the disk fails, carry on. Pages say meanwhile what is wrong."""
    try:
        yield
    except (DatabaseError, InterfaceError, OSError) as error:
        health.report(health.diagnose(error) or "A process of the portal cannot be started.", error)
        connection.close()
