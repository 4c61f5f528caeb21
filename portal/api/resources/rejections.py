from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import BaselineField, PageURLField, Resource, Serializer, filter_arguments
from portal.rejections import queries, services
from portal.rejections.models import Cause, Outcome, Rejection, Source
from runner.ladder.rungs import RUNGS


class RejectionSerializer(serializers.ModelSerializer[Rejection]):
    url = PageURLField()
    review = serializers.IntegerField(source="revision.review_id", allow_null=True)
    revision = serializers.IntegerField(source="revision.number", allow_null=True)
    concluded_by = serializers.CharField(
        source="author", allow_null=True, help_text="Null while the conclusion is the portal's draft."
    )
    pinned_by = serializers.CharField(allow_null=True, help_text="Who made it a lesson of its operator, if anyone.")
    baseline = BaselineField()
    source = serializers.ChoiceField(  # type: ignore[assignment]
        Source.values, help_text="`field` is for those that come with Headroom."
    )
    is_model_written = serializers.BooleanField()
    attribution = serializers.CharField(help_text="Who reported one from elsewhere. Show it beside the title.")
    operators = serializers.ListField(child=serializers.CharField(), help_text="`operator`, and any further ones.")
    recorded_by = serializers.CharField(allow_null=True, help_text="Who recorded it from elsewhere, if anyone.")

    class Meta:
        model = Rejection
        fields = [
            *("id", "url", "review", "revision", "link", "title", "operator", "hypothesis", "hardware", "model"),
            *("dtype", "head", "finding", "cause", "rung", "conclusion", "retry_when", "concluded_by", "stands"),
            *("pinned_by", "baseline", "created_at", "source", "is_model_written", "attribution", "project"),
            *("outcome", "figures", "operators", "recorded_by"),
        ]


class RecordedSerializer(RejectionSerializer):
    same_thread = serializers.SerializerMethodField(
        help_text="A warning: the other rejections that link to its thread."
    )

    class Meta(RejectionSerializer.Meta):
        fields = [*RejectionSerializer.Meta.fields, "same_thread"]

    def get_same_thread(self, rejection: Rejection) -> list[int]:
        return [each.pk for each in queries.of_thread(rejection.link, but=rejection.pk)]


class ConclusionSerializer(Serializer):
    cause = serializers.ChoiceField(Cause.values)
    rung = serializers.ChoiceField(RUNGS, required=False, allow_blank=True)
    conclusion = serializers.CharField()
    retry_when = serializers.CharField(required=False, allow_blank=True)


class ElsewhereSerializer(ConclusionSerializer):
    title = serializers.CharField()
    link = serializers.CharField()
    operator = serializers.CharField()
    hypothesis = serializers.CharField(required=False, allow_blank=True)
    hardware = serializers.CharField(required=False, allow_blank=True)
    model = serializers.CharField(required=False, allow_blank=True)
    dtype = serializers.CharField(required=False, allow_blank=True)
    date = serializers.DateField(required=False)
    project = serializers.CharField(required=False, allow_blank=True)
    outcome = serializers.ChoiceField(Outcome.values, required=False, allow_blank=True)
    figures = serializers.CharField(required=False, allow_blank=True)


class RejectionQuery(Serializer):
    operator = serializers.CharField(required=False, help_text="It includes the fusions that have this operator.")
    cause = serializers.ChoiceField(Cause.values, required=False)
    rung = serializers.ChoiceField(RUNGS, required=False)
    review = serializers.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    source = serializers.ChoiceField(Source.values, required=False)  # type: ignore[assignment]


_LOOKUPS = {"cause": "cause", "rung": "rung", "review": "revision__review"}


class Rejections(Resource):
    queryset = queries.rejections()
    serializer_class = RejectionSerializer

    @extend_schema(parameters=[RejectionQuery])
    def list(self, request: Request) -> Response:
        """List rejections, newest first, with the field's last. For words, use search with kind=rejection."""
        asked = self.query(RejectionQuery)
        found = queries.about(asked.get("operator", "")).filter(queries.from_source(asked.get("source", "")))
        return self.respond_page(found.filter(**filter_arguments(asked, _LOOKUPS)))

    @extend_schema(responses=RejectionSerializer(many=True))
    @action(detail=False)
    def unconcluded(self, request: Request) -> Response:
        """List the ladder's rejections whose conclusion nobody has written or confirmed."""
        return self.respond_page(queries.lacking_a_conclusion())

    @extend_schema(request=ElsewhereSerializer, responses={201: RecordedSerializer})
    def create(self, request: Request) -> Response:
        """Record a rejection that happened outside this portal."""
        recorded = services.record_from_elsewhere(self.user, **self.body(ElsewhereSerializer))
        return self.respond(recorded, RecordedSerializer, status=201)

    def destroy(self, request: Request, pk: int) -> Response:
        """Delete a rejection from elsewhere. A reviewer may, and whoever recorded it unless it is a lesson."""
        services.delete(self.get_object(), self.user)
        return Response(status=204)

    def retrieve(self, request: Request, pk: int) -> Response:
        return self.respond(self.get_object())

    @extend_schema(request=ConclusionSerializer)
    def partial_update(self, request: Request, pk: int) -> Response:
        """Confirm the conclusion, with any changes."""
        changes = self.body(ConclusionSerializer, partial=True)
        return self.respond(services.conclude(self.get_object(), self.user, **changes))

    @extend_schema(request=None)
    @action(detail=True, methods=["put"])
    def pin(self, request: Request, pk: int) -> Response:
        """Make a confirmed conclusion a lesson of its operator. Only reviewers may."""
        return self.respond(services.pin(self.get_object(), self.user))

    @extend_schema(responses={200: RejectionSerializer})
    @pin.mapping.delete
    def unpin(self, request: Request, pk: int) -> Response:
        """Remove the conclusion from its operator's lessons. Only reviewers may."""
        return self.respond(services.unpin(self.get_object(), self.user))
