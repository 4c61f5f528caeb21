"""Which tests run, and on which servers. With those of `benchmarks.servers`, they run on PostgreSQL and Redis."""

import atexit
import compileall
import fcntl
import gc
import os
import re
import secrets
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import redis
from django.apps import apps
from django.core.management.color import no_style
from django.db import connection

from runner.sandbox.process import Child
from scripts import environment
from tests.forkserver import ForkServers

DATABASE, BROKER = (os.environ.get(f"HEADROOM_TEST_{name}_URL") for name in ("DATABASE", "BROKER"))
_MACHINE = pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run the slow tests too")


def pytest_configure(config):
    """Confined children write no bytecode, so without this each would compile our modules again."""
    if not hasattr(config, "workerinput"):
        for package in ("benchmarks", "kernels", "knowledge", "portal", "runner"):
            compileall.compile_dir(config.rootpath / package, quiet=2, rx=re.compile("/(examples|adapters)/"))


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Leave the slow tests out, unless `--all` is given or tests are chosen by path, name or marker."""
    for item in items:
        if item.path.is_relative_to(config.rootpath / "tests" / "vllm"):
            item.add_marker(pytest.mark.slow)
    is_chosen = config.args_source is pytest.Config.ArgsSource.ARGS or config.option.keyword or config.option.markexpr
    if not (config.option.all or is_chosen):
        config.option.markexpr = "not slow"
    yield  # -m reads the markers here, and pytest-django puts its tests first.
    # The longest tests go first. One worker then runs all of vLLM's, which share fixtures, and none waits at the end.
    items.sort(key=lambda item: {"vllm": 0, "system": 1}.get(item.path.parent.name, 2))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Keep the other workers waiting during a test that is marked `alone`."""
    if not hasattr(item.config, "workerinput"):
        return (yield)
    folder = Path(item.config.option.basetemp).parent
    with (folder / "queue.lock").open("w") as queue, (folder / "machine.lock").open("w") as machine:
        fcntl.flock(queue, fcntl.LOCK_EX)  # Or the others could overtake a waiting test for ever.
        fcntl.flock(machine, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        item.stash[_MACHINE] = machine
        try:
            return (yield)
        finally:
            fcntl.flock(machine, fcntl.LOCK_UN)  # Closing would not do, if the test has forked.


@pytest.fixture
def share_the_machine(request):
    """A test that is marked `alone` calls this once its timing is over, and the other workers go on."""
    machine = request.node.stash.get(_MACHINE, None)
    return lambda: machine and fcntl.flock(machine, fcntl.LOCK_SH)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that torch, transformers and Django have imported.
    atexit.register(gc.unfreeze)  # Or Triton reports its frozen bindings as leaked.


@pytest.fixture(scope="session")
def vllm_python():
    """An interpreter that has vLLM's CPU build."""
    return environment.vllm_python()


@pytest.fixture(scope="session")
def optional_python():
    """An interpreter that also has TileLang, CuTe DSL and what `transformers serve` needs."""
    return environment.optional_python()


@pytest.fixture(scope="session", autouse=True)
def _forked_children():
    with ForkServers() as servers, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Child, "popen", servers.popen)
        yield


@pytest.fixture
def fresh_children(monkeypatch):
    """Children start as a runner starts them, and not from a fork server."""
    monkeypatch.setattr(Child, "popen", subprocess.Popen)


def _renamed(url, name):
    return urlsplit(url)._replace(path=f"/{name}").geturl()


@pytest.fixture(scope="session")
def services_of():
    """The variables that give a home a database and a broker of its own, as it has by default."""
    made = []

    @cache
    def services_of(home):
        urls = {}
        if DATABASE:
            made.append(f"headroom_test_{secrets.token_hex(8)}")
            with psycopg.connect(DATABASE, autocommit=True) as server:
                server.execute(f"CREATE DATABASE {made[-1]}")
            urls["HEADROOM_DATABASE_URL"] = _renamed(DATABASE, made[-1])
        if BROKER:
            with closing(redis.Redis.from_url(BROKER)) as server:
                urls["HEADROOM_BROKER_URL"] = _renamed(BROKER, server.incr("headroom-test-homes"))
        return urls

    yield services_of
    for name in made:
        with psycopg.connect(DATABASE, autocommit=True) as server:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session", autouse=True)
def _services_follow_the_home(services_of):
    """Into every process that a test starts on a home, unless the test names its own, or "" for the embedded one."""
    start = subprocess.Popen.__init__

    def start_with_services(self, *arguments, env=None, **options):
        if env and "HEADROOM_HOME" in env:
            env = services_of(str(env["HEADROOM_HOME"])) | dict(env)
        start(self, *arguments, env=env, **options)

    with pytest.MonkeyPatch.context() as patch:
        if DATABASE or BROKER:
            patch.setattr(subprocess.Popen, "__init__", start_with_services)
        yield


@pytest.fixture
def own_services(db, services_of, monkeypatch):
    """For a portal inside the tests' own process."""
    if BROKER:
        monkeypatch.setenv("HEADROOM_BROKER_URL", services_of(os.environ["HEADROOM_HOME"])["HEADROOM_BROKER_URL"])
    # Tests call their first review 1. Neither a rollback in PostgreSQL nor a flush in SQLite resets the numbers.
    reset = "".join(connection.ops.sequence_reset_sql(no_style(), apps.get_models())) or "DELETE FROM sqlite_sequence"
    with connection.cursor() as cursor:
        cursor.execute(reset)
