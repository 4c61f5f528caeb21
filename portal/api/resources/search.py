from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import PageURLField, Resource, Serializer
from portal.api.resources.rejections import RejectionSerializer
from portal.rejections.models import Cause, Source
from portal.search.models import Document
from portal.search.queries import Filters, Hit, search
from runner.ladder.rungs import RUNGS


class SearchQuery(Serializer):
    q = serializers.CharField(allow_blank=True, default="", help_text='Words, a question or a "phrase".')
    as_typed = serializers.BooleanField(default=False, help_text="Correct no typo.")
    kind = serializers.ChoiceField(Document.Kind.values, required=False)
    operator = serializers.CharField(required=False, help_text="It includes the fusions that have this operator.")
    hardware = serializers.CharField(required=False, help_text="A GPU or an architecture, in any spelling.")
    model = serializers.CharField(required=False, help_text="A model or a family, in any spelling.")
    dtype = serializers.CharField(required=False)
    cause = serializers.ChoiceField(Cause.values, required=False)
    rung = serializers.ChoiceField(RUNGS, required=False)
    source = serializers.ChoiceField(  # type: ignore[assignment]
        Source.values, required=False, help_text="It lets only rejections through."
    )
    since = serializers.DateField(required=False)
    until = serializers.DateField(required=False)


class HitSerializer(Serializer):
    kind = serializers.ChoiceField(Document.Kind.values, source="document.kind")
    title = serializers.CharField(source="document.title")
    url = PageURLField("document.url")
    operators = serializers.ListField(source="document.operators", child=serializers.CharField())
    snippet = serializers.SerializerMethodField()
    review = serializers.IntegerField(source="document.review_id", allow_null=True)
    rejection = RejectionSerializer(source="document.rejection", allow_null=True)

    def get_snippet(self, hit: Hit) -> str:
        return "".join(part.text for part in hit.snippet)


class Search(Resource):
    serializer_class = HitSerializer

    @extend_schema(parameters=[SearchQuery])
    def list(self, request: Request) -> Response:
        """Search rejections, reviews, comments and articles. The best match comes first.

        Beside `results`, `corrections` maps each word that was taken for a typo to the word that was searched for.
        """
        filters = self.query(SearchQuery)
        text, as_typed = filters.pop("q"), filters.pop("as_typed")
        results = search(text, Filters(**filters), as_typed=as_typed)
        response = self.respond_page(results)
        response.data["corrections"] = results.question.corrections
        return response
