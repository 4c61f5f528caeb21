from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import Resource, Serializer
from portal.api.resources.rejections import RejectionSerializer
from portal.api.resources.revisions import UploadSerializer
from portal.rejections import fingerprint
from portal.search import similar


class SimilarSerializer(Serializer):
    rejection = RejectionSerializer()
    is_same_code = serializers.BooleanField(help_text="But for its names, comments and layout.")
    reasons = serializers.ListField(child=serializers.CharField())


class IdeaQuery(Serializer):
    operator = serializers.CharField(default="")
    hypothesis = serializers.CharField(default="", max_length=4000)


class TriedBefore(Resource):
    serializer_class = SimilarSerializer

    @extend_schema(parameters=[IdeaQuery])
    def list(self, request: Request) -> Response:
        """List the past rejections closest to an idea."""
        idea = self.query(IdeaQuery)
        return self.respond_page(similar.to_claim(idea["operator"], idea["hypothesis"]))

    @extend_schema(request=UploadSerializer, responses={200: SimilarSerializer(many=True)})
    def create(self, request: Request) -> Response:
        """List the past rejections closest to a submission's claim and code. Nothing is stored or run."""
        content = self.body(UploadSerializer)["files"]
        manifest = content.manifest
        code = fingerprint.of(content.files, [*manifest.entries.values()])
        return self.respond_page(
            similar.to_claim(manifest.operator, f"{manifest.title}. {manifest.claim.hypothesis}", code)
        )


class TriedBeforeReview(Resource):
    serializer_class = SimilarSerializer

    def list(self, request: Request, review: int) -> Response:
        """List the past rejections closest to a review."""
        return self.respond_page(similar.to_review(self.review))
