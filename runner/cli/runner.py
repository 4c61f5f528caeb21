"""`headroom runner` takes jobs from a portal."""

import logging.config
import os

import click
import httpx

from runner.cli.tree import CommandError
from runner.sandbox import confinement
from runner.system import logs
from runner.system.lifetime import die_with_parent

_HOW_TO_ALLOW = "Or set HEADROOM_ALLOW_UNCONFINED=1 to run anyone's code with your rights."
_ADVICE = {
    401: "The token is wrong or revoked. Make one on the portal with add_runner.",
    400: "Is its host name in the portal's HEADROOM_HOSTS?",
}


@click.command(epilog="SIGTERM or Ctrl-C hands its job back and stops it. SIGUSR1 stops it once its job has ended.")
@click.option("--gpu", metavar="ID", help="The GPU, by nvidia-smi's number or a UUID.  [default: the first free one]")
@click.option("--checks-only", is_flag=True, help="Leave the timed checks and surveys to other runners.")
@click.option(
    "--time-limit",
    metavar="SECONDS",
    type=click.IntRange(1, 10**7),
    default=6 * 3600,
    show_default=True,
    envvar="HEADROOM_JOB_SECONDS",
    help="Celery's soft time limit for a job.",
)
@click.option("--with-parent", is_flag=True, hidden=True)
def runner(gpu: str | None, checks_only: bool, time_limit: int, with_parent: bool) -> None:
    """Take jobs from a portal.

    Set HEADROOM_PORTAL_URL, HEADROOM_RUNNER_TOKEN and HEADROOM_BROKER_URL.
    """
    if with_parent:
        die_with_parent()
    logging.config.dictConfig(logs.configuration({}))
    url, token = (os.environ.get(name, "").strip() for name in ("HEADROOM_PORTAL_URL", "HEADROOM_RUNNER_TOKEN"))
    if not (url and token):
        raise CommandError("Set HEADROOM_PORTAL_URL and HEADROOM_RUNNER_TOKEN.", 2)
    takes_any_code = confinement.has_bubblewrap() or os.environ.get("HEADROOM_ALLOW_UNCONFINED") == "1"
    if not (takes_any_code or with_parent):
        raise CommandError(f"This runner cannot confine submitted code: {confinement.obstacle()} {_HOW_TO_ALLOW}", 2)

    from runner.hardware import gpus  # These import torch, which a usage error should not wait for.
    from runner.worker import capabilities, client
    from runner.worker.service import Worker, WorkerDied

    try:
        gpus.take(gpu)
    except gpus.NoGpu as problem:
        if gpu is not None:
            raise CommandError(str(problem), 2) from None
        print(f"{problem} This one uses no GPU.", flush=True)
    detected = capabilities.detect(own_code_only=not takes_any_code, checks_only=checks_only)
    kinds = " and ".join(detected.hardware)
    print(f"Runner ready for {kinds} jobs. Confinement: {confinement.describe()}.", flush=True)
    if not takes_any_code:
        print(f"It takes only the examples and administrators' kernels: {confinement.obstacle()}")
        print(_HOW_TO_ALLOW, flush=True)
    try:
        Worker(url, token, detected, time_limit).serve()
    except WorkerDied as error:
        raise CommandError(str(error), 1) from None
    except httpx.HTTPError as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
        advice = _ADVICE.get(status, "" if isinstance(error, client.WrongVersion) else "Check HEADROOM_PORTAL_URL.")
        message = f"The portal at {url} cannot be used: {client.describe(error).rstrip('.')}. {advice}"
        raise CommandError(message.rstrip(), 2 if client.is_final(error) else 1) from None
