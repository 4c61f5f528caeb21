from django.db.models import Prefetch, QuerySet
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal import workflow
from portal.api.base import PageURLField, Resource, Serializer
from portal.reviews.models import Comment


class CommentSerializer(serializers.ModelSerializer[Comment]):
    url = PageURLField()
    author = serializers.CharField()
    deleted_at = serializers.DateTimeField(
        allow_null=True, help_text="A deleted comment has no body, and is listed only to keep its replies in place."
    )

    class Meta:
        model = Comment
        fields = ["id", "url", "author", "body", "created_at", "edited_at", "deleted_at"]


class ThreadSerializer(CommentSerializer):
    """A thread: its first comment, the line that it is on, and the replies."""

    revision = serializers.IntegerField(source="revision.number", allow_null=True)
    is_unresolved = serializers.BooleanField(help_text="Whether it blocks acceptance.")
    resolved_by = serializers.CharField(allow_null=True)
    replies = CommentSerializer(many=True, source="shown_replies")

    class Meta(CommentSerializer.Meta):
        fields = [
            *CommentSerializer.Meta.fields,
            *("revision", "path", "line", "head", "quote", "is_unresolved", "resolved_by", "replies"),
        ]


class ReplySerializer(Serializer):
    body = serializers.CharField(trim_whitespace=False, help_text="Markdown.")


class EditSerializer(ReplySerializer):
    seen = serializers.CharField(
        required=False, help_text="The body as you last read it. If it has changed since: 409."
    )


class NewThreadSerializer(ReplySerializer):
    revision = serializers.IntegerField(required=False, help_text="By default the latest.")
    path = serializers.CharField(required=False)
    line = serializers.IntegerField(required=False)
    head = serializers.IntegerField(required=False, help_text="A head's number, for a line of that head's kernel.")
    needs_resolving = serializers.BooleanField(required=False, help_text="By default, only if it is on a line.")


class Threads(Resource):
    serializer_class = ThreadSerializer
    lookup_url_kwarg = "thread"

    @property
    def threads(self) -> QuerySet[Comment]:
        replies = Prefetch("replies", Comment.objects.undeleted().select_related("author"), to_attr="shown_replies")
        threads = self.review.comments.shown().filter(thread=None)
        return threads.select_related("author", "revision", "resolved_by").prefetch_related(replies)

    @property
    def thread(self) -> Comment:
        return get_object_or_404(self.threads, pk=self.kwargs["thread"])

    def list(self, request: Request, review: int) -> Response:
        return self.respond_page(self.threads)

    @extend_schema(request=NewThreadSerializer)
    def create(self, request: Request, review: int) -> Response:
        """Comment on the review, or on a line."""
        body = self.body(NewThreadSerializer)
        if "revision" in body:
            body["revision"] = get_object_or_404(self.review.revisions, number=body["revision"])
        first = workflow.comment(self.review, self.user, **body)
        return self.respond(self.threads.get(pk=first.pk), status=201)

    @extend_schema(request=ReplySerializer, responses={201: ThreadSerializer})
    @action(detail=True, methods=["post"])
    def replies(self, request: Request, review: int, thread: int) -> Response:
        workflow.reply(self.thread, self.user, **self.body(ReplySerializer))
        return self.respond(self.thread, status=201)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resolve(self, request: Request, review: int, thread: int) -> Response:
        workflow.resolve(self.thread, self.user)
        return self.respond(self.thread)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def reopen(self, request: Request, review: int, thread: int) -> Response:
        """Mark the thread unresolved, so that it blocks acceptance."""
        workflow.resolve(self.thread, self.user, resolved=False)
        return self.respond(self.thread)


class Comments(Resource):
    """One comment, which may be a reply or the first of its thread. A thread's id is that of its first comment."""

    serializer_class = CommentSerializer
    lookup_url_kwarg = "comment"

    @property
    def comment(self) -> Comment:
        return get_object_or_404(self.review.comments.undeleted(), pk=self.kwargs["comment"])

    def retrieve(self, request: Request, review: int, comment: int) -> Response:
        return self.respond(self.comment)

    @extend_schema(request=EditSerializer)
    def partial_update(self, request: Request, review: int, comment: int) -> Response:
        """Replace the text of a comment of your own. The audit log keeps what it was."""
        found, body = self.comment, self.body(EditSerializer)
        seen = {"body": [body["seen"]]} if "seen" in body else None
        return self.respond(workflow.edit_comment(found, self.user, body["body"], seen))

    def destroy(self, request: Request, review: int, comment: int) -> Response:
        """Delete a comment of your own, or as an administrator any. Replies stay, and the audit log keeps the text."""
        workflow.delete_comment(self.comment, self.user)
        return Response(status=204)
