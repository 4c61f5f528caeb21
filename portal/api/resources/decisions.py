from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal import workflow
from portal.api.base import Resource, Serializer
from portal.api.resources.reviews import ReviewSerializer
from portal.rejections.models import Cause
from portal.reviews.models import Decision
from runner.ladder.rungs import RUNGS


class BlockerSerializer(Serializer):
    key = serializers.CharField(help_text="state, evidence, checklist, threads or role.")
    text = serializers.CharField()


class BlockersSerializer(Serializer):
    can_accept = serializers.BooleanField()
    blockers = BlockerSerializer(many=True)


class DecisionSerializer(serializers.ModelSerializer[Decision]):
    reviewer = serializers.CharField()

    class Meta:
        model = Decision
        fields = ["outcome", "reviewer", "conclusion", "created_at"]


class AcceptSerializer(Serializer):
    conclusion = serializers.CharField(allow_blank=True, default="")


class RejectSerializer(Serializer):
    conclusion = serializers.CharField()
    cause = serializers.ChoiceField(Cause.values, required=False)
    rung = serializers.ChoiceField(RUNGS, required=False)
    retry_when = serializers.CharField(allow_blank=True, default="")


class Decisions(Resource):
    serializer_class = ReviewSerializer
    lookup_url_kwarg = "number"

    @extend_schema(responses=BlockersSerializer)
    @action(detail=True)
    def blockers(self, request: Request, review: int, number: int) -> Response:
        """List the reasons why you cannot accept the revision."""
        found = workflow.blockers(self.revision, request.user)
        return self.respond({"can_accept": not found, "blockers": found}, BlockersSerializer)

    @extend_schema(responses=DecisionSerializer(many=True))
    @action(detail=True)
    def decisions(self, request: Request, review: int, number: int) -> Response:
        """List the revision's decisions, oldest first, including those that a reopening set aside."""
        return self.respond_page(self.revision.decisions.select_related("reviewer").order_by("pk"), DecisionSerializer)

    @extend_schema(request=AcceptSerializer)
    @action(detail=True, methods=["post"])
    def accept(self, request: Request, review: int, number: int) -> Response:
        """Accept the revision, seating its kernel in the head. Any blocker refuses it, with no override."""
        workflow.accept(self.revision, self.user, **self.body(AcceptSerializer))
        return self.respond(self.review)

    @extend_schema(request=RejectSerializer)
    @action(detail=True, methods=["post"])
    def reject(self, request: Request, review: int, number: int) -> Response:
        workflow.reject(self.revision, self.user, **self.body(RejectSerializer))
        return self.respond(self.review)
