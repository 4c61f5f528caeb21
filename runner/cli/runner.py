"""`headroom runner`: takes jobs from a portal."""

import argparse
import logging
import logging.config
import os
from collections.abc import Sequence

import httpx

from runner.hardware import gpus
from runner.sandbox import confinement
from runner.system import logs
from runner.system.lifetime import die_with_parent
from runner.worker import capabilities, client
from runner.worker.service import Worker

logger = logging.getLogger(__name__)

_HOW_TO_ALLOW = "Install bubblewrap, or set HEADROOM_ALLOW_UNCONFINED=1 to run anyone's code with your rights."
_ADVICE = {
    401: "The token is wrong or revoked. Make one on the portal with add_runner.",
    400: "Is its host name in the portal's HEADROOM_HOSTS?",
}


def main(program: str, argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog=f"{program} runner",
        description="Take jobs from a portal. Set HEADROOM_PORTAL_URL, HEADROOM_RUNNER_TOKEN, HEADROOM_BROKER_URL.",
        epilog="SIGTERM or Ctrl-C hands its job back and stops it. SIGUSR1 stops it once its job has ended.",
    )
    parser.add_argument("--gpu", help="the card to use, by nvidia-smi's number or a UUID (default: the first free one)")
    parser.add_argument("--checks-only", action="store_true", help="leave the timed rungs and surveys to other runners")
    parser.add_argument("--with-parent", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    if options.with_parent:
        die_with_parent()
    logging.config.dictConfig(logs.configuration({}))
    url, token = (os.environ.get(name, "").strip() for name in ("HEADROOM_PORTAL_URL", "HEADROOM_RUNNER_TOKEN"))
    if not (url and token):
        parser.error("set HEADROOM_PORTAL_URL and HEADROOM_RUNNER_TOKEN")
    takes_any_code = confinement.has_bubblewrap() or os.environ.get("HEADROOM_ALLOW_UNCONFINED") == "1"
    if not (takes_any_code or options.with_parent):
        parser.error(f"this runner cannot confine submitted code. {_HOW_TO_ALLOW}")
    try:
        gpus.take(options.gpu)
    except gpus.NoGpu as problem:
        if options.gpu is not None:
            parser.error(str(problem))
        print(f"{problem} This one uses no GPU.", flush=True)
    offer = capabilities.describe(own_code_only=not takes_any_code, checks_only=options.checks_only)
    print(f"Runner ready for {' and '.join(offer.hardware)} jobs. Confinement: {confinement.describe()}.", flush=True)
    if not takes_any_code:
        print(f"It takes only the examples and administrators' kernels. {_HOW_TO_ALLOW}", flush=True)
    try:
        Worker(url, token, offer).serve()
    except httpx.HTTPError as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
        advice = _ADVICE.get(status, "Check HEADROOM_PORTAL_URL, and that the portal is no older than the runner.")
        logger.error("The portal at %s cannot be used: %s. %s", url, client.describe(error).rstrip("."), advice)
        return 2 if client.is_final(error) else 1
    return 0
