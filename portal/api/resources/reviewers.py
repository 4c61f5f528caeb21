from django.contrib.auth.models import User
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal import workflow
from portal.api.base import Resource
from portal.api.resources.reviews import ReviewSerializer


class Reviewers(Resource):
    serializer_class = ReviewSerializer
    lookup_url_kwarg = "username"
    lookup_value_converter = "name"

    @extend_schema(request=None)
    def update(self, request: Request, review: int, username: str) -> Response:
        """Ask somebody to review."""
        workflow.add_reviewer(self.review, self.user, get_object_or_404(User, username=username))
        return self.respond(self.review)

    def destroy(self, request: Request, review: int, username: str) -> Response:
        """Remove a reviewer. Their answers and threads stay."""
        workflow.remove_reviewer(self.review, self.user, get_object_or_404(User, username=username))
        return Response(status=204)
