"""A revision's verdict and progress, in the form that a client polls until the run has ended."""

import shlex
from typing import Any

from rest_framework import serializers

from kernels.targets import CPU
from portal.api.base import FiniteFloatField, IntervalSerializer, PageURLField, RangeSerializer, Serializer
from portal.jobs.forecast import Forecast
from portal.jobs.models import Job, Runner
from portal.jobs.queries import Progress, progress_of
from portal.jobs.routing import Queue
from portal.reviews.models import Revision
from runner.ladder.rungs import RUNGS
from runner.results.evidence import Outcome, Status
from runner.results.ladder import Rung
from runner.results.verdict import Verdict
from runner.worker.protocol import ENGINE_FLAG, VLLM_ENGINE

RUN_STATES = ("queued", "running", "waits_for_gpu", "waits_for_engine", "held", "done", "cancelled", "given_up")
STATUSES = (*(status.value for status in Status), "pending")
UNCHECKED_HELP = "Why the runs compared no value with the reference. It is empty if they did, or have yet to try."


class RungFailureSerializer(Serializer):
    problem = serializers.CharField()
    case = serializers.CharField()
    where = serializers.CharField()
    expected = serializers.CharField()
    got = serializers.CharField()
    smallest = serializers.CharField(help_text="The smallest case found that fails in the same way.")
    detail = serializers.CharField(help_text="Such as the compiler's output.")
    picture = serializers.CharField(help_text="Where the errors lie, in characters.")


class ProposalSerializer(Serializer):
    """A narrower envelope, in which the kernel was run again and passed. POST to `narrow` to submit it."""

    summary = serializers.CharField(source="*")
    toml = serializers.CharField(help_text="It takes the place of the envelope's tables in kernel.toml.")
    left_out = serializers.ListField(child=serializers.CharField(), help_text="The failing cases that led to it.")


class WaitSerializer(Serializer):
    """A job that has not started."""

    hardware = serializers.CharField(source="job.hardware")
    reason = serializers.CharField(help_text='It begins with "No runner fits" if `lacks` is not empty.')
    lacks = serializers.ListField(
        child=serializers.CharField(),
        source="missing_tags",
        help_text="What the nearest online runner lacks, such as hardware:h100, language:cuda or environment:NAME.",
    )
    command = serializers.CharField(source="missing_command", help_text="For a runner's owner, if one would help.")
    position = serializers.IntegerField(allow_null=True, help_text="In that hardware's queue, from 1. Null past 100.")
    starts_in_seconds = serializers.FloatField(source="seconds", allow_null=True, help_text="An estimate.")


class RungSerializer(Serializer):
    name = serializers.ChoiceField(RUNGS)
    status = serializers.ChoiceField(STATUSES)
    summary = serializers.CharField()
    is_waived = serializers.BooleanField(help_text="Skipped, as the patch has no contract. It can still be eligible.")
    unjudged = serializers.ListField(child=serializers.CharField(), help_text="What the runner could not try.")
    failure = RungFailureSerializer(allow_null=True)
    proposal = ProposalSerializer(allow_null=True)
    reproduce = serializers.CharField(allow_null=True, help_text="Repeats the failure, in the submission's folder.")


class CauseSerializer(Serializer):
    name = serializers.CharField()
    evidence = serializers.CharField()


class KernelContributionSerializer(Serializer):
    """One kernel of a change. Its times are fractions of the head's block."""

    operator = serializers.CharField(help_text="Empty for the rest: gaps, and whatever else differs.")
    before = FiniteFloatField()
    after = FiniteFloatField()


class ComparisonSerializer(Serializer):
    """The claim beside the measurement."""

    claimed_share = FiniteFloatField(source="claim.share", allow_null=True)
    claimed_local_speedup = FiniteFloatField(source="claim.local_speedup", allow_null=True)
    claimed_ceiling = FiniteFloatField(allow_null=True)
    share = IntervalSerializer(allow_null=True)
    local_speedup = IntervalSerializer(allow_null=True)
    measured_ceiling = IntervalSerializer(allow_null=True)
    gain = IntervalSerializer(allow_null=True)
    explanation = serializers.CharField()
    causes = CauseSerializer(many=True)
    contributions = KernelContributionSerializer(many=True)


class ResultSerializer(Serializer):
    review = serializers.IntegerField(source="revision.review_id")
    number = serializers.IntegerField(source="revision.number")
    url = PageURLField("revision.get_absolute_url")
    title = serializers.CharField(source="revision.title")
    submission = serializers.CharField(source="revision.submission_id")
    head = serializers.CharField(source="progress.head.name")
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict], source="progress.verdict")
    unchecked = serializers.CharField(source="progress.unchecked", help_text=UNCHECKED_HELP)
    is_stale = serializers.BooleanField(source="progress.is_stale")
    is_reverted = serializers.BooleanField(help_text="It was accepted, and then taken out of the head again.")
    checks_version = serializers.IntegerField(
        source="progress.checks_version", allow_null=True, help_text="The version of the checks that judged it."
    )
    has_weaker_checks = serializers.BooleanField(
        source="progress.has_weaker_checks", help_text="If so, it must be run again before it can be accepted."
    )
    checked = RangeSerializer(source="progress.checked", allow_null=True)
    recheck_failure = serializers.CharField(
        source="revision.checks.failure", help_text="What a recheck found after it was accepted. Usually empty."
    )
    run = serializers.ChoiceField(
        RUN_STATES,
        help_text="waits_for_gpu: no GPU runner that fits is online. waits_for_engine: a runner would fit if it had "
        "vLLM and the target's flags. held: the same kernel was rejected before.",
    )
    waiting = WaitSerializer(many=True, help_text="Why each of its jobs that is queued has not started.")
    is_finished = serializers.BooleanField(help_text="Nothing more happens until somebody acts.")
    gain = IntervalSerializer(source="progress.comparison.gain", allow_null=True)
    whole_model_estimate = IntervalSerializer(
        source="progress.whole_model.gain",
        allow_null=True,
        help_text="On a slice, the gain or else the ceiling, as estimated and not measured for all the layers.",
    )
    baseline = serializers.CharField(source="progress.baseline", help_text="Engine, version, head, GPU and workload.")
    deciding_rung = serializers.CharField(source="progress.deciding.rung", allow_null=True)
    rungs = RungSerializer(many=True, help_text="Every rung of the revision's ladder, in order.")
    comparison = ComparisonSerializer(source="progress.comparison")


def result_of(revision: Revision) -> dict[str, Any]:
    progress = progress_of(revision)
    forecast = Forecast()
    run = _run(revision, progress.pending, forecast.queue)
    waiting = [job for job in progress.pending if job.state == Job.State.QUEUED and not job.is_held]
    is_finished = run not in ("queued", "running", "waits_for_gpu", "waits_for_engine")
    return {
        "revision": revision,
        "progress": progress,
        "is_reverted": revision.moves.filter(is_revert=True).exists(),
        "run": run,
        "waiting": list(map(forecast.place_of, waiting)),
        "is_finished": is_finished,
        "rungs": [_rung(name, progress, is_finished) for name in progress.ladder],
    }


def _run(revision: Revision, pending: list[Job], queue: Queue) -> str:
    if not pending:
        # The last job on the target's own hardware: the CPU's is cancelled whenever a GPU takes over.
        last = revision.jobs.filter(hardware=revision.target.hardware.kind, is_recheck=False).order_by("pk").last()
        return last.state if last and last.state not in Job.PENDING and not revision.failed_rung else "done"
    if any(job.state == Job.State.RUNNING for job in pending):
        return "running"
    if all(job.is_held for job in pending):
        return "held"
    runners = Runner.objects.ready()
    gaps = [needs.difference(runner.tags) for needs in map(queue.needs, pending) for runner in runners]
    if set() in gaps:
        return "queued"
    if any(all(word.startswith((VLLM_ENGINE, ENGINE_FLAG)) for word in gap) for gap in gaps):
        return "waits_for_engine"
    return "waits_for_gpu" if all(job.hardware != CPU.kind for job in pending) else "queued"


def _rung(name: Rung, progress: Progress, is_finished: bool) -> dict[str, Any]:
    if record := progress.rungs.get(name):
        reproduce = shlex.join(["headroom", *record.reproduce(".")]) if record.failure else None
        return {"name": name, **dict(record), "reproduce": reproduce}
    blank = dict(Outcome(status=Status.SKIPPED, summary="Not run."))
    return {"name": name, **blank, **({} if is_finished else {"status": "pending", "summary": "Not run yet."})}
