"""People and kernels for the tests of the review workflow."""

from django.contrib.auth.models import User

from portal import workflow
from portal.jobs.models import Job
from portal.people.models import Person
from portal.people.roles import Role
from portal.workflow import jobs
from tests.kernels import example
from tests.runners import new_claim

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


def claim(runner, *hardware, **options):
    return jobs.assign(runner, new_claim(*hardware, **options))


def report(attempt, records):
    """Store the records of the attempt's rungs. Other jobs are held meanwhile, so that the timing is not deferred."""
    others = list(Job.objects.filter(state="queued", is_held=False).values_list("pk", flat=True))
    Job.objects.filter(pk__in=others).update(is_held=True)
    for record in records:
        if record.rung in attempt.job.rungs:
            jobs.record(attempt, record)
    Job.objects.filter(pk__in=others, revision__hold=None).update(is_held=False)
