import os
import secrets
import shutil
import subprocess
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks import portal
from kernels.submission import Submission
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Engine
from runner.worker.protocol import Assignment
from tests.evidence import ladder_records, survey
from tests.runners import new_claim, runner_headers

expect.set_options(timeout=30_000)  # A runner beside the browser may have every core.


@pytest.fixture
def page():
    """A real browser, which fails the test on a script error, a breach of the policy or a request to another site."""
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page, problems = browser.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or problems.append(request))
        yield page
        browser.close()
    assert problems == []


@pytest.fixture
def new_database():
    """Makes an empty PostgreSQL database, or a copy of another, and returns its URL. It sorts text as people do."""
    if not (url := os.environ.get("HEADROOM_TEST_DATABASE_URL")):
        pytest.skip("HEADROOM_TEST_DATABASE_URL names no server")
    made = []
    with psycopg.connect(url, autocommit=True) as server:

        def new_database(copy_of=None):
            template = urlsplit(copy_of).path[1:] if copy_of else "template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
            made.append(f"headroom_test_{secrets.token_hex(8)}")
            server.execute(f"CREATE DATABASE {made[-1]} TEMPLATE {template}")
            return urlsplit(url)._replace(path=f"/{made[-1]}").geturl()

        yield new_database
        for name in made:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def postgres(new_database):
    return new_database()


@pytest.fixture
def work(site, tmp_path):
    """Plays the runner of the test's `site`, and passes all that is queued with made-up results."""
    environment = {**os.environ, "HEADROOM_HOME": str(tmp_path / "home")}
    token = subprocess.check_output([*portal.MANAGE, "add_runner", "tester"], env=environment, text=True).strip()
    headers = runner_headers(token)
    with httpx.Client(base_url=f"{site.url}/api/runner/", headers=headers, trust_env=False) as http:

        def work():
            while claimed := http.post("claim", json=new_claim().model_dump()).content:
                job = Assignment.model_validate_json(claimed)
                path, results = "survey", [survey(job.head.name)]
                if job.files:
                    digest = Submission(job.files).digest
                    whole = ladder_records(
                        target=job.head.target.name, hardware="cpu", head=job.head.name, submission=digest
                    )
                    engine = Engine(name=job.head.target.engine_name, version="5.0.0")
                    whole = [each.model_copy(update={"engine": engine}) if each.is_timed else each for each in whole]
                    path, results = "evidence", whole[RUNGS.index(job.first_rung) :]
                for result in results:
                    answer = http.post(f"attempts/{job.attempt}/{path}", content=result.model_dump_json())
                    if answer.raise_for_status().status_code == httpx.codes.RESET_CONTENT:
                        break

        yield work
