from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kernels import submission
from portal import workflow
from portal.api.base import BaselineField, PageURLField, Resource, Serializer
from portal.api.result import UNCHECKED_HELP, ResultSerializer, result_of
from portal.reviews.models import Revision
from runner.results.verdict import Verdict


class UploadSerializer(Serializer):
    files = serializers.DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False),
        help_text="Each file's text by its path, with kernel.toml among them.",
    )

    def validate_files(self, files: dict[str, str]) -> submission.Submission:
        return submission.from_texts(files.items())


class RevisionSerializer(serializers.ModelSerializer[Revision]):
    url = PageURLField()
    author = serializers.CharField(allow_null=True)
    target = serializers.CharField(source="target_name")
    verdict = serializers.ChoiceField([verdict.value for verdict in Verdict])
    unchecked = serializers.CharField(help_text=UNCHECKED_HELP)
    baseline = BaselineField()
    is_within_noise = serializers.BooleanField(help_text="The interval of its gain includes no change.")

    class Meta:
        model = Revision
        fields = [
            *("review", "number", "url", "title", "author", "target", "submission", "created_at"),
            *("verdict", "unchecked", "is_stale", "failed_rung", "failure", "gain", "is_within_noise", "baseline"),
        ]


class FilesSerializer(Serializer):
    files = serializers.DictField(child=serializers.CharField())
    manifest = serializers.SerializerMethodField()

    @extend_schema_field(dict)
    def get_manifest(self, content: submission.Submission) -> dict[str, Any]:
        return content.manifest.model_dump(mode="json")


class Revisions(Resource):
    serializer_class = RevisionSerializer
    lookup_url_kwarg = "number"

    def list(self, request: Request, review: int) -> Response:
        return self.respond_page(self.review.revisions.select_related("author").order_by("number"))

    @extend_schema(request=UploadSerializer, responses={201: ResultSerializer})
    def create(self, request: Request, review: int) -> Response:
        """Upload a new revision, or a draft's first. Its run starts at once."""
        revision = workflow.revise(self.review, self.body(UploadSerializer)["files"], self.user)
        return self.respond(result_of(revision), ResultSerializer, status=201)

    @extend_schema(responses=ResultSerializer)
    def retrieve(self, request: Request, review: int, number: int) -> Response:
        """Get the verdict, each rung's result and the cause of any failure. Poll this until `is_finished`."""
        return self.respond(result_of(self.revision), ResultSerializer)

    @extend_schema(responses=FilesSerializer)
    @action(detail=True)
    def files(self, request: Request, review: int, number: int) -> Response:
        """Get the submitted files, and their parsed manifest with the claim."""
        return self.respond(self.revision.submission.content, FilesSerializer)
