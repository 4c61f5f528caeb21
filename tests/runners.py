"""Claims and headers for tests that play the part of a runner."""

import secrets

from runner.worker import protocol
from runner.worker.protocol import NVCC, TIMING, Claim, engine_tags

VLLM = engine_tags("vllm", "cpu") | engine_tags("vllm", "cuda")
ALL_TAGS = (*(f"language:{name}" for name in ("c", "cuda", "ptx", "triton")), NVCC, TIMING, *VLLM)


def new_claim(*hardware, without=(), **fields):
    """A claim by a runner that has every language and engine, but for the tags in `without`."""
    defaults = {"ticket": secrets.token_hex(16), "tags": [tag for tag in ALL_TAGS if tag not in without]}
    return Claim(hardware=hardware or ["cpu"], **defaults | fields)


def runner_headers(token):
    return {"Authorization": f"Bearer {token}", protocol.VERSION_HEADER: str(protocol.VERSION)}
