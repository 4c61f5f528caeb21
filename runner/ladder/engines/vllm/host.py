"""The child in whose confinement a vLLM server runs. It is that server's only client."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernels.targets import TOP_K
from kernels.traffic import Event, Request
from runner import profiles
from runner.child.engine_host import EngineHost
from runner.engine import completions
from runner.engine.completions import BadAnswer
from runner.sandbox.messages import ServingStats

_HOLD_SECONDS = 0.3
_SAMPLED_TOGETHER = 8
"""Below this many requests vLLM uses another sampler."""
_LOG_CHARACTERS = 60_000
_PREFIX = re.compile(r"^\(.*? pid=\d+\) (ERROR [^]]*] )?")


class VllmHost(EngineHost):
    _is_profiling = False

    def wait(self) -> int | None:
        """Wait for the server, then send requests that compile the sampler's kernels, so both servers do so at once."""
        if (status := super().wait()) is None:
            requests, fields = [Request(0, [0, 1], 2)] * _SAMPLED_TOGETHER, self._fields | {"logprobs": 0}
            with suppress(BadAnswer):  # The first request that counts will meet the fault again.
                self._await(self._send(fields, requests, lambda event: None, None, together=True))
        return status

    def synchronize(self) -> None:
        """Serve one token, so that what a paused server does on waking is over before the clock starts."""
        if not self._is_profiling:  # A profile holds only the steps that were asked for.
            self._await(self._send(self._fields, [Request(0, [0, 1], 1)], lambda event: None, None, together=False))

    def serve(
        self,
        engine: str,
        requests: list[Any],
        at_once: int | None = None,
        is_warm_up: bool = False,
        is_traced: bool = False,
        together: bool = False,
    ) -> Any:
        """Serve a block. Log-probabilities add work to the sampler, so only untimed blocks ask for them.

        With `together`, all the requests are in the engine before its first step, so that both sides batch alike.
        """
        parsed = [Request(*request) for request in requests]
        fields = self._fields | ({"logprobs": 0} if is_warm_up or is_traced else {})
        self._await(self._send(fields, parsed, self._report, at_once, together=together))
        return ServingStats(calls=[], host_busy=None).model_dump()

    def force(self, engine: str, prompt: list[int], tokens: list[int]) -> dict[str, Any]:
        """Read a served request as one prompt, and return the log-probabilities at the tokens that were served."""
        body = {"prompt": prompt + tokens, "max_tokens": 1, "temperature": 0, "prompt_logprobs": TOP_K}
        response = self._await(self._http.post("/v1/completions", json=body))
        if not response.is_success:
            raise BadAnswer(f"the server answered {response.status_code} when asked to score: {response.text[:300]}")
        rows = response.json()["choices"][0]["prompt_logprobs"][len(prompt) :]
        return {
            "chosen": [row[str(token)]["logprob"] for row, token in zip(rows, tokens, strict=True)],
            "top": [sorted((each["logprob"] for each in row.values()), reverse=True)[:TOP_K] for row in rows],
        }

    def log(self) -> str:
        """Return the log from its first traceback on. That is a worker's, and later ones only say that it failed."""
        lines = self._log.read_text(errors="replace").splitlines()
        text = "\n".join(_PREFIX.sub("", line) for line in lines if " WARNING " not in line)
        return text[max(text.find("Traceback"), 0) :][:_LOG_CHARACTERS]

    def probe(self, engine: str, what: str, args: list[Any]) -> Any:
        self._is_profiling = what == "start_profile"
        return self._await(self._ask(what, *args))

    def breakdown(self, engine: str) -> dict[str, Any]:
        """Stop the profile, and return its steps and the breakdown of the whole trace."""
        trace = Path("trace.json").resolve()
        steps = self.probe(engine, "stop_profile", [str(trace)])
        return {"steps": steps, "breakdown": profiles.read(trace).model_dump()}

    async def _send(
        self,
        fields: dict[str, Any],
        requests: list[Request],
        report: Callable[[Event], None],
        at_once: int | None,
        *,
        together: bool,
    ) -> None:
        holds = [asyncio.create_task(self._ask("hold", _HOLD_SECONDS))] if together else []
        await asyncio.sleep(_HOLD_SECONDS / 6 * together)
        served = completions.serve(self._http, fields, requests, report, at_once, takes_id_lists=True)
        await asyncio.gather(served, *holds)

    async def _ask(self, what: str, *args: Any) -> Any:
        response = await self._http.post("/collective_rpc", json={"method": f"headroom_{what}", "args": args})
        if not response.is_success:
            raise BadAnswer(f"the server answered {response.status_code} when asked to {what}: {response.text[:300]}")
        return response.json()["results"][0]
