import io
import json

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import Resource, Serializer
from portal.bundles import files, services
from portal.bundles.exporting import bundle_of
from portal.people.roles import Role
from portal.workflow.errors import require


class BundleQuery(Serializer):
    review = serializers.IntegerField(required=False, help_text="Without it, this needs an administrator.")
    target = serializers.CharField(default="", help_text="The reviews of this target.")


class NewImportSerializer(Serializer):
    bundle = serializers.JSONField(help_text="As /api/v1/bundle gives it.")
    name = serializers.CharField(default="", help_text="What to call it here, in place of the bundle's own name.")
    replace = serializers.BooleanField(default=False)


class OriginSerializer(Serializer):
    name = serializers.CharField()
    is_sample = serializers.BooleanField()
    count = serializers.IntegerField(help_text="Of its reviews.")
    created_at = serializers.DateTimeField()


class Bundles(Resource):
    @extend_schema(parameters=[BundleQuery], responses={200: dict})
    @action(detail=False)
    def bundle(self, request: Request) -> Response:
        """Export a review, a target's reviews or all reviews, in the form that `headroom import_reviews FILE` reads."""
        query = self.query(BundleQuery)
        numbers = [query["review"]] if "review" in query else []
        if is_many := query["target"] or not numbers:
            require(self.user, Role.ADMIN, "export more than one review")
        bundle = bundle_of(numbers, target=query["target"], name="reviews" if is_many else f"review-{numbers[0]}"[:32])
        return Response(bundle.model_dump(mode="json"))


class Imports(Resource):
    serializer_class = OriginSerializer
    lookup_url_kwarg = "origin"
    lookup_value_converter = "name"

    def list(self, request: Request) -> Response:
        """List the imported bundles, including the sample history."""
        return self.respond_page(services.origins())

    @extend_schema(request=NewImportSerializer)
    def create(self, request: Request) -> Response:
        """Import a bundle, wholly or not at all. One that is here already changes nothing, and answers 200."""
        require(self.user, Role.ADMIN, "import reviews")
        body = self.body(NewImportSerializer)
        try:
            origin, is_new = services.add(files.read(io.BytesIO(json.dumps(body.pop("bundle")).encode())), **body)
        except files.BundleError as error:
            raise serializers.ValidationError({"bundle": [str(error)]}) from None
        return self.respond(services.origins().get(pk=origin.pk), status=201 if is_new else 200)

    def destroy(self, request: Request, origin: str) -> Response:
        """Remove an imported bundle and everything that came with it."""
        require(self.user, Role.ADMIN, "remove imported reviews")
        services.remove(get_object_or_404(services.origins(), name=origin))
        return Response(status=204)
