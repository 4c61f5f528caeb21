from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from pydantic import ValidationError
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from kernels.manifest import Claim
from portal import workflow
from portal.api.base import PageURLField, Resource, Serializer
from portal.api.resources.reviews import NewReviewSerializer, ReviewSerializer


@extend_schema_field(Claim)  # type: ignore[arg-type]  # It takes Pydantic's models too.
class ClaimField(serializers.JSONField):
    """The `[claim]` of a manifest."""

    def to_internal_value(self, data: Any) -> Any:
        try:
            return Claim.model_validate(data)
        except ValidationError as error:
            problems = {
                str(each["loc"][0]) if each["loc"] else "non_field_errors": [each["msg"]] for each in error.errors()
            }
            raise serializers.ValidationError(problems) from None


class AmendmentSerializer(Serializer):
    title = serializers.CharField(max_length=200)
    claim = ClaimField()


class DraftSerializer(AmendmentSerializer):
    operator = serializers.CharField(max_length=128)
    pull_request = serializers.CharField(allow_blank=True, default="")


class FiledClaimSerializer(Serializer):
    claim = ClaimField(source="data")
    created_at = serializers.DateTimeField()


class Drafts(Resource):
    serializer_class = ReviewSerializer

    @extend_schema(request=DraftSerializer)
    def create(self, request: Request) -> Response:
        """File a dated claim before any code exists. Its first revision opens the review."""
        return self.respond(workflow.file_claim(self.user, **self.body(DraftSerializer)), status=201)


class UnclaimedPatchSerializer(Serializer):
    url = PageURLField(help_text="The page on which to write the claim.")
    review = serializers.IntegerField(source="review_id", allow_null=True, help_text="Null until it has its claim.")


class Patches(Resource):
    serializer_class = UnclaimedPatchSerializer

    @extend_schema(request=NewReviewSerializer, responses={201: UnclaimedPatchSerializer})
    def create(self, request: Request) -> Response:
        """Send a patch whose kernel.toml has a base, and lacks any of the rest. A person completes it at `url`.

        Nothing is run until then. The same files give the same answer, so send them again to learn the review.
        """
        body = self.body(NewReviewSerializer)
        return self.respond(
            workflow.keep_patch(body["files"], self.user, pull_request=body["pull_request"]), status=201
        )


class Claims(Resource):
    serializer_class = FiledClaimSerializer

    def list(self, request: Request, review: int) -> Response:
        """List the claims that were filed before the code, oldest first. Later ones are in the revisions."""
        return self.respond_page(self.review.filed_claims.order_by("pk"))

    @extend_schema(request=AmendmentSerializer, responses={201: ReviewSerializer})
    def create(self, request: Request, review: int) -> Response:
        """Change the claim. Once there is code, this makes a revision."""
        workflow.amend_claim(self.review, self.user, **self.body(AmendmentSerializer))
        return self.respond(self.review, ReviewSerializer, status=201)
