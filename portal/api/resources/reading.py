from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kernels import operators
from knowledge import catalog
from portal.api.base import PageURLField, Resource, Serializer
from portal.operators.focus import Focus
from portal.operators.reading import reading_list
from portal.rejections import lessons, queries
from portal.targets.queries import all_targets


class LessonQuery(Serializer):
    operator = serializers.CharField(required=False, allow_blank=True, help_text="Also a fusion, or an author's own.")

    def validate_operator(self, name: str) -> str:
        if name and not queries.is_operator_in_use(name):
            raise serializers.ValidationError("No operator has that name, here or in any review.")
        return name


class FocusQuery(Serializer):
    operator = serializers.ChoiceField(operators.names(), required=False, allow_blank=True)
    model = serializers.ChoiceField(list(catalog.MODELS), required=False, allow_blank=True)
    hardware = serializers.ChoiceField(list(catalog.HARDWARE), required=False, allow_blank=True)


class LessonSerializer(Serializer):
    operator = serializers.CharField()
    title = serializers.CharField()
    conclusion = serializers.CharField()
    retry_when = serializers.CharField()
    model = serializers.CharField()
    hardware = serializers.CharField()
    url = PageURLField(None)
    link = serializers.CharField(help_text="The thread of a rejection from elsewhere.")
    attribution = serializers.CharField(help_text="Who reported a rejection from elsewhere.")


class ReadingSerializer(Serializer):
    slug = serializers.CharField(source="article.slug")
    title = serializers.CharField(source="article.title")
    summary = serializers.CharField(source="article.summary")
    why = serializers.CharField()
    url = PageURLField(None)
    markdown_url = PageURLField(None)


class ReadingListSerializer(Serializer):
    lessons = LessonSerializer(many=True)
    articles = ReadingSerializer(many=True)
    targets = serializers.ListField(child=serializers.CharField(), help_text="Those that a claim on it can name.")


class Knowledge(Resource):
    serializer_class = ReadingListSerializer

    @extend_schema(parameters=[FocusQuery])
    @action(detail=False, url_path="reading-list")
    def reading_list(self, request: Request) -> Response:
        """Get the articles and lessons for an operator, a model and a kind of hardware. Each is optional."""
        focus = Focus(**self.query(FocusQuery))
        targets = list(filter(focus.includes, all_targets().values()))
        names = [target.name for target in targets]
        return self.respond({"lessons": focus.lessons(targets), "articles": reading_list(focus), "targets": names})

    @extend_schema(parameters=[LessonQuery], responses=LessonSerializer(many=True))
    @action(detail=False)
    def lessons(self, request: Request) -> Response:
        """List the conclusions that reviewers have pinned to operators, newest first."""
        return self.respond_page(lessons.pinned(self.query(LessonQuery).get("operator", "")), LessonSerializer)
