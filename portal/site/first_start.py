"""Sets up a new portal with an administrator, and gives its runner examples to judge and a head to survey."""

import secrets
import shlex

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from kernels import operators, submission
from kernels.targets import TARGETS
from portal import workflow
from portal.bundles import field, samples
from portal.core import local, locks
from portal.people import tokens
from portal.reviews.heads import current_head
from portal.reviews.models import Review
from portal.workflow import jobs
from runner.cli.tree import program_name

ADMIN = "admin"
_EXAMPLES = (
    ("rms_norm", "c-eps-outside-root"),
    ("rms_norm", "c"),
    ("silu_mul", "c"),
    ("rms_norm", "triton"),
)


def admin_password() -> str | None:
    """Return the generated password until it is changed. Create the account first if there is no administrator."""
    kept = settings.HOME / "initial-password"
    if not User.objects.filter(is_superuser=True).exists() and not User.objects.filter(username=ADMIN).exists():
        kept.touch(mode=0o600)
        kept.write_text(secrets.token_urlsafe(12))
        User.objects.create_superuser(ADMIN, password=kept.read_text())
    admin = User.objects.filter(username=ADMIN).first()
    if admin and kept.exists() and admin.check_password(kept.read_text()):
        return kept.read_text()
    kept.unlink(missing_ok=True)
    return None


def how_to_reset() -> str:
    """Say how to sign in once the generated password has been changed, or was left behind by a backup."""
    owner = _owner()
    name = shlex.quote(owner.username) if owner else "USER"
    return f"Sign in with your account. To reset a password: {program_name()} changepassword {name}"


def owner_token() -> str:
    """Return a token for `submit` on this machine: the last one if it works, else the first administrator's new one."""
    last = local.last_published()
    if last and tokens.owner_of(last.token):
        return last.token
    owner = _owner()
    return tokens.create(owner, "submit, on the portal's own machine")[1] if owner else ""


def _owner() -> User | None:
    return User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()


@transaction.atomic
def submit_examples() -> None:
    if not Review.objects.exists():
        for operator, name in _EXAMPLES:
            workflow.submit(submission.from_folder(operators.examples(operator)[name]), author=None)
        jobs.enqueue_survey(current_head(TARGETS["tiny-cpu"]))
        samples.load_once()


def keep_field_current(*, may_load: bool = True) -> None:
    with locks.exclusive("start"):  # Several web processes may start at once.
        field.keep_current(may_load=may_load)
