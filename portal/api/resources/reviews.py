from typing import Any

from django.db.models import Prefetch, Q
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kernels import operators
from portal import workflow
from portal.api.base import PageURLField, ReasonSerializer, Resource, Serializer, filter_arguments
from portal.api.resources.revisions import RevisionSerializer, UploadSerializer
from portal.reviews.models import Event, Review, ReviewQuerySet, Revision
from portal.sharing.export import as_markdown


class ReviewSerializer(serializers.ModelSerializer[Review]):
    url = PageURLField()
    author = serializers.CharField(allow_null=True, help_text="Null for a shipped example.")
    reviewers = serializers.SerializerMethodField(help_text="Their names, in alphabetical order.")
    origin = serializers.CharField(source="origin_id", allow_null=True, help_text="Null unless it was imported.")
    is_reverted = serializers.BooleanField(help_text="Its acceptance was reverted. Its `state` stays `accepted`.")
    latest = serializers.SerializerMethodField(help_text="Null until there is code.")

    class Meta:
        model = Review
        fields = [
            "id",
            "url",
            "title",
            "operator",
            "state",
            "is_reverted",
            "author",
            "reviewers",
            "pull_request",
            "created_at",
            "latest",
            "origin",
            "provenance",
            "is_model_written",
        ]

    def get_reviewers(self, review: Review) -> list[str]:
        return sorted(map(str, review.reviewers.all()))

    @extend_schema_field(RevisionSerializer(allow_null=True))
    def get_latest(self, review: Review) -> Any:
        latest = max(review.revisions.all(), key=lambda revision: revision.number, default=None)
        return latest and RevisionSerializer(latest, context=self.context).data


class NewReviewSerializer(UploadSerializer):
    pull_request = serializers.CharField(allow_blank=True, default="")


class PullRequestSerializer(Serializer):
    pull_request = serializers.CharField(allow_blank=True)


class ReviewQuery(Serializer):
    state = serializers.ChoiceField(Review.State.values, required=False)
    is_reverted = serializers.BooleanField(required=False, allow_null=True)
    operator = serializers.CharField(required=False, help_text="It includes the fusions that have this operator.")
    author = serializers.CharField(required=False)
    reviewer = serializers.CharField(required=False)
    target = serializers.CharField(required=False)
    pull_request = serializers.CharField(required=False)


class EventSerializer(serializers.ModelSerializer[Event]):
    actor = serializers.CharField(allow_null=True)
    revision = serializers.IntegerField(source="revision.number", allow_null=True)
    text = serializers.CharField(source="*")
    details = serializers.DictField(source="data")

    class Meta:
        model = Event
        fields = ["id", "kind", "actor", "revision", "text", "details", "created_at"]


_LOOKUPS = {
    "state": "state",
    "author": "author__username",
    "reviewer": "reviewers__username",
    "target": "revisions__target_name",
    "pull_request": "pull_request",
}


def with_related(reviews: ReviewQuerySet) -> ReviewQuerySet:
    revisions = Prefetch("revisions", Revision.objects.select_related("author"))
    return reviews.with_standing().select_related("author").prefetch_related("reviewers", revisions)


class Reviews(Resource):
    serializer_class = ReviewSerializer
    lookup_url_kwarg = "review"

    @extend_schema(parameters=[ReviewQuery])
    def list(self, request: Request) -> Response:
        """List reviews, newest first."""
        asked = self.query(ReviewQuery)
        found = with_related(Review.objects.filter(**filter_arguments(asked, _LOOKUPS))).order_by("-pk")
        if asked.get("is_reverted") is not None:
            reverted = Q(pk__in=Review.objects.standing(Review.REVERTED))
            found = found.filter(reverted if asked["is_reverted"] else ~reverted)
        if "operator" in asked:
            found = found.filter(operator__in=operators.including(asked["operator"]))
        return self.respond_page(found.distinct() if "target" in asked else found)

    @extend_schema(request=NewReviewSerializer)
    def create(self, request: Request) -> Response:
        """Submit a kernel. Its run starts at once: poll the revision until `is_finished`."""
        body = self.body(NewReviewSerializer)
        return self.respond(
            workflow.submit(body["files"], self.user, pull_request=body["pull_request"]).review, status=201
        )

    def retrieve(self, request: Request, review: int) -> Response:
        return self.respond(self.review)

    @extend_schema(request=PullRequestSerializer)
    @action(detail=True, methods=["put"], url_path="pull-request")
    def pull_request(self, request: Request, review: int) -> Response:
        """Link the pull request, or with "" unlink it."""
        workflow.link(self.review, self.user, self.body(PullRequestSerializer)["pull_request"])
        return self.respond(self.review)

    @extend_schema(request=ReasonSerializer)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, review: int) -> Response:
        workflow.withdraw(self.review, self.user, **self.body(ReasonSerializer))
        return self.respond(self.review)

    @extend_schema(request=ReasonSerializer)
    @action(detail=True, methods=["post"])
    def reopen(self, request: Request, review: int) -> Response:
        """Reopen a closed review. Its decisions and evidence stay."""
        workflow.reopen(self.review, self.user, **self.body(ReasonSerializer))
        return self.respond(self.review)

    @extend_schema(responses=EventSerializer(many=True))
    @action(detail=True)
    def timeline(self, request: Request, review: int) -> Response:
        """List the review's events, oldest first."""
        return self.respond_page(self.review.events.select_related("actor", "revision"), EventSerializer)

    @extend_schema(responses={200: {"type": "object", "properties": {"markdown": {"type": "string"}}}})
    @action(detail=True)
    def export(self, request: Request, review: int) -> Response:
        """Get a summary in Markdown, to paste into a pull request."""
        return Response({"markdown": as_markdown(self.review, request)})
