from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import Resource, Serializer
from portal.attachments import results, services
from portal.attachments.models import Attachment


class AuthorsFigureSerializer(Serializer):
    name = serializers.CharField()
    value = serializers.FloatField()
    error = serializers.FloatField(allow_null=True, help_text="One standard error, where the tool gives it.")


class AuthorsResultSerializer(Serializer):
    tool = serializers.ChoiceField(list(results.TOOLS))
    model = serializers.CharField()
    setting = serializers.CharField()
    figures = AuthorsFigureSerializer(many=True)


class AttachmentSerializer(serializers.ModelSerializer[Attachment]):
    author = serializers.CharField()
    results = AuthorsResultSerializer(many=True)

    class Meta:
        model = Attachment
        fields = ["id", "author", "side", "name", "results", "created_at"]


class NewAttachmentSerializer(Serializer):
    side = serializers.ChoiceField(Attachment.Side.choices)
    name = serializers.CharField(default="", allow_blank=True)
    text = serializers.CharField(help_text=f"What {results.TOOLS_IN_WORDS} saved or printed.")


class Attachments(Resource):
    serializer_class = AttachmentSerializer
    lookup_url_kwarg = "attachment"

    def list(self, request: Request, review: int, number: int) -> Response:
        """List the benchmark results that the author attached. They never affect a verdict."""
        return self.respond_page(Attachment.objects.filter(revision=self.revision).select_related("author"))

    @extend_schema(request=NewAttachmentSerializer)
    def create(self, request: Request, review: int, number: int) -> Response:
        return self.respond(services.attach(self.revision, self.user, **self.body(NewAttachmentSerializer)), status=201)

    def destroy(self, request: Request, review: int, number: int, attachment: int) -> Response:
        services.remove(get_object_or_404(Attachment, revision=self.revision, pk=attachment), self.user)
        return Response(status=204)
