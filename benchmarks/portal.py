"""Starts a real portal in a process of its own, and uses it over HTTP. The system tests use this too."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from kernels.submission import Submission

MANAGE = (sys.executable, str(Path(__file__).resolve().parent.parent / "manage.py"))


@dataclass(frozen=True)
class Portal:
    url: str
    password: str
    process: subprocess.Popen[str]

    def submit(self, submission: Submission) -> int:
        """Sign in, upload through the form, and return the review's number."""
        with httpx.Client(base_url=self.url, trust_env=False) as http:
            http.get("/accounts/login/")
            account = {"username": "admin", "password": self.password}
            http.post("/accounts/login/", data=account | {"csrfmiddlewaretoken": http.cookies["csrftoken"]})
            response = http.post(
                "/reviews/new/",
                data={"csrfmiddlewaretoken": http.cookies["csrftoken"]},
                files={"upload": ("kernel.zip", submission.to_zip("kernel"))},
            )
        return int(response.headers["location"].split("/")[2])

    def evidence(self, review: int) -> Any:
        return httpx.get(f"{self.url}/reviews/{review}/1/evidence.json", trust_env=False).json()

    def wait(self, review: int, seconds: float = 900) -> Any:
        """Wait until no runner here has work left on a review, and return its evidence."""
        deadline = time.monotonic() + seconds
        while (found := self.evidence(review))["activity"] in ("Queued", "Running") or not found["evidence"]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"review {review} is not finished: {found['activity']}")
            time.sleep(0.5)
        return found


@contextmanager
def running(
    home: Path, *options: str, command: Sequence[str] = MANAGE, environment: Mapping[str, str] | None = None
) -> Iterator[Portal]:
    with subprocess.Popen(
        [*command, "up", "--port", "0", *options],
        env={**os.environ, "HEADROOM_HOME": str(home), **(environment or {})},
        cwd=home.parent,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout
            banner = process.stdout.readline() + process.stdout.readline()
            found = re.search(r"(http://\S+)/\n.* password (\S+)", banner)
            if not found:
                raise RuntimeError(f"the portal did not start: {banner}")
            yield Portal(found[1], found[2], process)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()  # Otherwise leaving the block would wait for ever.
