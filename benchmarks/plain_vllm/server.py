"""Starts one plain vLLM server, with no runner or sandbox, and sends it requests."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from kernels.heads import Head
from kernels.targets import TEMPERATURE, TOP_K, TOP_P, Target
from runner.engine.vllm import installation, server, weights
from runner.export.wheel import package_of
from runner.ladder.engines.vllm import servers

SAMPLED: Mapping[str, float] = {"temperature": TEMPERATURE, "top_k": TOP_K, "top_p": TOP_P}
GREEDY: Mapping[str, float] = {"temperature": 0, "top_k": -1, "top_p": 1}


@dataclass(frozen=True)
class Side:
    name: str
    head: Head | None = None
    flags: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    folder: Path
    cache: Path

    def load(self) -> None:
        """Let it take the GPU. Until then it only imports."""
        (self.folder / "site" / "go").touch()

    def wait(self) -> None:
        while self.process.poll() is None:
            with suppress(httpx.TransportError), self._client() as http:
                if http.get("/health").is_success:
                    return
            time.sleep(0.2)
        raise RuntimeError(f"vLLM did not start:\n{self.log}")

    def end(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def post(self, path: str, **body: Any) -> Any:
        with self._client() as http:
            answer = http.post(path, json=body).raise_for_status()
        return answer.json() if answer.content else None

    def seconds(self, prompts: Sequence[list[int]], tokens: int, settings: Mapping[str, float]) -> float:
        body = {"prompt": prompts, "max_tokens": tokens, "ignore_eos": True, **settings}
        with self._client() as http:
            start = time.perf_counter()
            answer = http.post("/v1/completions", json=body)
            seconds = time.perf_counter() - start
        assert answer.raise_for_status().json()["usage"]["completion_tokens"] == tokens * len(prompts)
        return seconds

    def generated(self) -> set[str]:
        """Return the file names of the kernels that Inductor generated. Each name is a hash of the kernel's code."""
        sources = [path for pattern in ("*.py", "*.main.cpp") for path in (self.cache / "vllm").rglob(pattern)]
        return {path.name for path in sources if "def call(" not in path.read_text()}

    def _client(self) -> httpx.Client:
        transport = httpx.HTTPTransport(uds=str(self.folder / server.SOCKET))
        return httpx.Client(base_url="http://localhost", transport=transport, timeout=600, trust_env=False)


@contextmanager
def serving(target: Target, side: Side, cache_bytes: int) -> Iterator[Server]:
    """Start a server with the runner's flags."""
    vllm = installation.find("cuda" if target.hardware.is_gpu else "cpu")
    kept = servers.cache_folder(target)
    weights.describe(target, kept / "model")
    cache = kept / "plain" / side.name
    with tempfile.TemporaryDirectory() as name:
        _prepare(site := Path(name, "site"), target, side)
        command = [*server.command(vllm, target, kept / "model"), "--kv-cache-memory-bytes", str(cache_bytes)]
        command += ["--load-format", "dummy", "--worker-extension-cls", "plain_worker.Worker", *side.flags]
        variables = os.environ | server.variables(vllm, site, cache) | dict(side.variables)
        variables["TRITON_CACHE_DIR"] = str(cache.with_name("triton"))
        with Path(name, "log").open("wb") as log:
            process = subprocess.Popen(command, env=variables, cwd=name, stdout=log, stderr=log, process_group=0)
        started = Server(process, Path(name), cache)
        try:
            yield started
        finally:
            started.end()


def _prepare(site: Path, target: Target, side: Side) -> None:
    """Install the side's wheel, and the extension that draws seeded weights on the device."""
    site.mkdir()
    if side.head:
        (wheel := site.with_name((package := package_of(side.head)).filename)).write_bytes(package.wheel())
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--target", str(site)]
        subprocess.run([*pip, str(wheel)], check=True)
    servers.install_probe(site, target, draws_weights=True, distinct_layers=0)
    shutil.copyfile(Path(__file__).with_name("worker.py"), site / "plain_worker.py")
