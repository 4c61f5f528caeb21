"""People and kernels for the tests of the review workflow."""

from django.contrib.auth.models import User

from portal import workflow
from portal.people.models import Person
from portal.people.roles import Role
from portal.workflow import jobs
from runner.worker.protocol import ANY_TARGET, NVCC, TIMING, Offer, vllm_words
from tests.kernels import example

ALL_YES = dict.fromkeys(["runs", "shapes", "semantics", "fallback", "like", "faster"], "yes")


def person(name, role=Role.REVIEWER):
    user = User.objects.create_user(name)
    Person.objects.update_or_create(user=user, defaults={"role": role})
    return User.objects.get(pk=user.pk)


def changed(marker="# changed"):
    return example("rms_norm/c", ("import torch", f"import torch  {marker}"))


def revise(revision, marker="# changed"):
    return workflow.revise(revision.review, changed(marker), revision.author)


def blocking(revision, user):
    return [blocker.key for blocker in workflow.blockers(revision, user)]


def kinds(review):
    return list(review.events.values_list("kind", flat=True))


def claim(runner, *hardware):
    """As a runner that has every language and engine, and climbs the whole ladder in one go."""
    words = {*(f"language:{name}" for name in ("c", "cuda", "ptx", "triton")), NVCC, TIMING, ANY_TARGET}
    offers = sorted(words | vllm_words("cpu") | vllm_words("cuda"))
    return jobs.assign(runner, Offer(hardware=hardware, knows_heads=True, offers=offers))
