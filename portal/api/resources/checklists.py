from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from portal import workflow
from portal.api.base import Resource, Serializer
from portal.reviews.models import Checklist
from portal.reviews.questions import ANSWERS
from portal.workflow.checklists import as_fields, checklist_of


class PointSerializer(Serializer):
    key = serializers.CharField()
    text = serializers.CharField()
    rungs = serializers.ListField(child=serializers.CharField(), help_text="Where the evidence on it is.")
    article = serializers.CharField(help_text="The slug of the article that explains it, perhaps with #section.")
    may_not_apply = serializers.BooleanField(help_text="Whether n/a needs no note.")


class QuestionSerializer(Serializer):
    key = serializers.CharField()
    text = serializers.CharField()
    points = PointSerializer(many=True)


class AnswersSerializer(Serializer):
    answers = serializers.DictField(
        child=serializers.ChoiceField(list(ANSWERS), allow_blank=True), default=dict, help_text="By a point's key."
    )
    notes = serializers.DictField(child=serializers.CharField(allow_blank=True), default=dict)


class ChangeSerializer(AnswersSerializer):
    seen = AnswersSerializer(
        required=False, help_text='These points as you last read them, with "" for none. If one has changed since: 409.'
    )


class ChecklistSerializer(AnswersSerializer):
    reviewer = serializers.CharField()
    revision = serializers.IntegerField(source="revision.number")
    version = serializers.IntegerField(source="template.version")
    standing = serializers.CharField(source="status")
    is_complete = serializers.BooleanField(source="status.is_complete")
    is_stale = serializers.SerializerMethodField(help_text="Whether there is a newer revision.")
    questions = QuestionSerializer(source="template.questions", many=True)

    def get_is_stale(self, checklist: Checklist) -> bool:
        return checklist.revision.review.latest() != checklist.revision


class Checklists(Resource):
    serializer_class = ChecklistSerializer

    def list(self, request: Request, review: int, number: int) -> Response:
        """List every reviewer's answers on the revision."""
        return self.respond_page(self.revision.checklists.select_related("reviewer", "template").order_by("pk"))

    @action(detail=False, permission_classes=[IsAuthenticated])
    def mine(self, request: Request, review: int, number: int) -> Response:
        """Get the points to answer, and your answers so far."""
        return self.respond(checklist_of(self.revision, self.user))

    @extend_schema(request=ChangeSerializer)
    @mine.mapping.patch
    def answer(self, request: Request, review: int, number: int) -> Response:
        """Change the given points and keep the rest. "" clears one."""
        body = self.body(ChangeSerializer)
        seen = {name: [value] for name, value in as_fields(**body.pop("seen")).items()} if "seen" in body else None
        return self.respond(workflow.save_checklist(self.revision, self.user, **body, seen=seen))

    @extend_schema(request=None)
    @action(detail=False, methods=["post"], url_path="mine/carry-over")
    def carry_over(self, request: Request, review: int, number: int) -> Response:
        """Confirm your answers on an earlier revision for this one."""
        return self.respond(workflow.carry_over(self.revision, self.user))
