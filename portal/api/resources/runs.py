"""Endpoints for a revision's attempts and evidence, and for repeating and cancelling its runs."""

from django.db.models import Prefetch
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal import workflow
from portal.api.base import ReasonSerializer, Resource, Serializer, filter_arguments
from portal.api.result import ResultSerializer, result_of
from portal.jobs.models import Attempt, Evidence
from portal.rejections import holds
from runner.ladder.rungs import RUNGS
from runner.results import evidence


class FindingSerializer(Serializer):
    rung = serializers.CharField()
    status = serializers.CharField(source="record.status")
    summary = serializers.CharField(source="data.summary")


class AttemptSerializer(serializers.ModelSerializer[Attempt]):
    runner = serializers.CharField()
    hardware = serializers.CharField(source="job.hardware")
    is_recheck = serializers.BooleanField(source="job.is_recheck")
    rungs = FindingSerializer(source="evidence", many=True)

    class Meta:
        model = Attempt
        fields = ["id", "state", "runner", "hardware", "is_recheck", "doing", "started_at", "rungs"]


@extend_schema_field(evidence.Evidence)  # type: ignore[arg-type]  # It takes Pydantic's models too.
class RecordField(serializers.JSONField):
    pass


class StoredEvidenceSerializer(serializers.ModelSerializer[Evidence]):
    record = RecordField(source="data")

    class Meta:
        model = Evidence
        fields = ["attempt", "rung", "received_at", "record"]


class EvidenceQuery(Serializer):
    rung = serializers.ChoiceField(RUNGS, required=False)
    attempt = serializers.IntegerField(required=False, min_value=1, max_value=2**63 - 1)


class OtherRevisionQuery(Serializer):
    base = serializers.IntegerField(help_text="The number of the other revision.")


class SideBySideSerializer(Serializer):
    base = ResultSerializer()
    revision = ResultSerializer()
    changed = serializers.ListField(child=serializers.CharField(), help_text="The rungs whose status differs.")


class Runs(Resource):
    serializer_class = ResultSerializer
    lookup_url_kwarg = "number"

    @extend_schema(responses=AttemptSerializer(many=True))
    @action(detail=True)
    def attempts(self, request: Request, review: int, number: int) -> Response:
        """List every attempt, oldest first, including the cancelled and the lost."""
        attempts = Attempt.objects.filter(job__revision=self.revision).select_related("job", "runner")
        rungs = Prefetch("evidence", Evidence.objects.order_by("pk"))
        return self.respond_page(attempts.prefetch_related(rungs).order_by("pk"), AttemptSerializer)

    @extend_schema(parameters=[EvidenceQuery], responses=StoredEvidenceSerializer(many=True))
    @action(detail=True)
    def evidence(self, request: Request, review: int, number: int) -> Response:
        """List the evidence of each rung of each attempt, with its raw samples."""
        wanted = filter_arguments(self.query(EvidenceQuery), {"rung": "rung", "attempt": "attempt"})
        rows = Evidence.objects.filter(attempt__job__revision=self.revision, **wanted)
        return self.respond_page(rows.order_by("pk"), StoredEvidenceSerializer)

    @extend_schema(parameters=[OtherRevisionQuery], responses=SideBySideSerializer)
    @action(detail=True)
    def compare(self, request: Request, review: int, number: int) -> Response:
        """Compare the results of two revisions, rung by rung."""
        base = result_of(get_object_or_404(self.review.revisions, number=self.query(OtherRevisionQuery)["base"]))
        result = result_of(self.revision)
        pairs = zip(base["rungs"], result["rungs"], strict=True)
        changed = [new["name"] for old, new in pairs if old["status"] != new["status"]]
        return self.respond({"base": base, "revision": result, "changed": changed}, SideBySideSerializer)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def repeat(self, request: Request, review: int, number: int) -> Response:
        """Run the revision again. Timings pool with the earlier ones, and a failure stands."""
        workflow.measure_again(self.revision, self.user)
        return self.respond(result_of(self.revision))

    @extend_schema(request=None, responses={201: ResultSerializer})
    @action(detail=True, methods=["post"])
    def narrow(self, request: Request, review: int, number: int) -> Response:
        """Add a revision with the same code and the envelope that this one's evidence proposes."""
        return self.respond(result_of(workflow.narrow(self.revision, self.user)), status=201)

    @extend_schema(request=ReasonSerializer)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, review: int, number: int) -> Response:
        """Cancel the revision's runs. The evidence so far stays, and counts."""
        workflow.cancel_runs(self.revision, self.user, **self.body(ReasonSerializer))
        return self.respond(result_of(self.revision))

    @extend_schema(request=ReasonSerializer)
    @action(detail=True, methods=["post"], url_path="run-anyway")
    def run_anyway(self, request: Request, review: int, number: int) -> Response:
        """Release a revision that is held as a repeat of a rejection, saying why it deserves GPU time."""
        holds.run_anyway(self.revision, self.user, **self.body(ReasonSerializer))
        return self.respond(result_of(self.revision))
