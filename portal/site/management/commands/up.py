import logging
import resource
import shutil
import signal
import socket
import subprocess
import threading
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.core.wsgi import get_wsgi_application
from django.db import DatabaseError, InterfaceError, OperationalError, connection
from waitress.server import create_server

from portal.core import local
from portal.core.processes import runner_command
from portal.notifications import courier
from portal.profiles import reader
from portal.profiles.services import MAX_UPLOAD_BYTES
from portal.site import first_start, health
from portal.workflow import jobs
from runner.system.lifetime import signal_tree

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 3
_DESCRIPTORS = 16384


class Command(BaseCommand):
    help = "Migrate, then start the portal, its broker and a local runner. Ctrl-C stops them all."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
        parser.add_argument("--host", default="127.0.0.1", help="the IPv4 address to listen on; see HEADROOM_HOSTS")
        parser.add_argument("--no-examples", action="store_true", help="do not submit the examples to a new portal")
        parser.add_argument("--no-runner", action="store_true", help="leave all jobs to runners on other machines")

    def handle(self, *args: Any, port: int, host: str, no_examples: bool, no_runner: bool, **options: Any) -> None:
        with _plain_errors(), _only_portal(), _listen(host, port) as listener:
            call_command("migrate", verbosity=0)
            jobs.renew_leases()
            password = first_start.admin_password()
            url = f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{listener.getsockname()[1]}"
            local.publish(local.LocalPortal(url, first_start.owner_token()))
            if not no_examples:
                first_start.submit_examples()
            server = create_server(
                get_wsgi_application(),
                sockets=[listener],
                threads=8,
                # Every runner and reader keeps one open, and select() stops at 1,024.
                connection_limit=_connection_limit(),
                asyncore_use_poll=True,
                max_request_body_size=MAX_UPLOAD_BYTES + settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
                **_proxy_options(),
            )
            reader.start()
            threading.Thread(target=server.run, daemon=True).start()
            stopping = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda *_: stopping.set())
            self._announce(url, password)
            while not stopping.is_set():
                with _outlasting(stopping), nullcontext() if no_runner else _local_runner(url, stopping) as runner:
                    while not stopping.wait(_SWEEP_SECONDS) and not (runner and runner.poll() is not None):
                        with _outlasting(stopping):
                            jobs.sweep()
                            courier.sweep()
            self.stdout.write("Stopped.")

    def _announce(self, url: str, password: str | None) -> None:
        sign_in = (
            f"Sign in as {first_start.ADMIN} with the password {password}"
            if password
            else "Sign in with your account. The changepassword command resets a password."
        )
        self.stdout.write(f"Headroom is at {url}/\n{sign_in}\nIts data is in {settings.HOME}. Ctrl-C stops it.")
        self.stdout.flush()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (OperationalError, OSError) as error:
        raise CommandError(f"{health.diagnose(error) or 'The portal cannot start.'}\n{error}") from None


@contextmanager
def _only_portal() -> Iterator[None]:
    try:
        with local.only_portal():
            yield
    except local.AlreadyRunning:
        raise CommandError(f"A portal is already running on {settings.HOME}. Set another HEADROOM_HOME.") from None


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None


def _connection_limit() -> int:
    """A connection can take three descriptors: its socket, and a file for each direction."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if allowed < min(most, _DESCRIPTORS):
        allowed = min(most, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, most))
    return min(allowed, _DESCRIPTORS) // 4


def _proxy_options() -> dict[str, Any]:
    headers = {"x-forwarded-for", "x-forwarded-proto"}
    return {"trusted_proxy": settings.PROXY, "trusted_proxy_headers": headers} if settings.PROXY else {}


@contextmanager
def _local_runner(url: str, stopping: threading.Event) -> Iterator[subprocess.Popen[bytes]]:
    record, token = jobs.register(jobs.LOCAL_RUNNER)
    jobs.release(record, is_fault=False)  # What it held when this portal was last killed.
    scratch = settings.HOME / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    command, environment = runner_command("headroom", "runner", "--with-parent")
    environment |= {"HEADROOM_PORTAL_URL": url, "HEADROOM_RUNNER_TOKEN": token, "TMPDIR": str(scratch)}
    process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            signal_tree(process.pid, signal.SIGKILL)
        process.wait()
        shutil.rmtree(scratch, ignore_errors=True)
        jobs.release(record, is_fault=not stopping.is_set())
        jobs.leave(record)


@contextmanager
def _outlasting(stopping: threading.Event) -> Iterator[None]:
    """If the database or the disk fails, wait until it is back. Pages say meanwhile what is wrong."""
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        logger.error("%s %s", health.diagnose(error), error)
        jobs.outage.set()
        while jobs.outage.is_set() and not stopping.wait(1):
            connection.close()
            with suppress(OperationalError, InterfaceError):
                jobs.renew_leases()
                jobs.outage.clear()
    except (DatabaseError, OSError) as error:
        logger.exception(health.diagnose(error) or "The sweep failed, and will be tried again.")
        stopping.wait(_SWEEP_SECONDS)
