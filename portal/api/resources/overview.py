"""The data of the home page and of the insights page."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import BaselineField, FiniteFloatField, PageURLField, Resource, Serializer
from portal.api.resources.reviews import ReviewSerializer, with_related
from portal.overview import home, insights


class TaskSerializer(Serializer):
    title = serializers.CharField()
    url = PageURLField(source=None)
    todo = serializers.CharField()


class QueueSerializer(Serializer):
    hardware = serializers.CharField()
    running = serializers.IntegerField()
    queued = serializers.IntegerField()
    held = serializers.IntegerField()
    oldest = serializers.DateTimeField(allow_null=True)


class RunnerSerializer(Serializer):
    """A runner and its latest attempt."""

    name = serializers.CharField(source="runner.name")
    state = serializers.CharField(source="attempt.state", allow_null=True)
    hardware = serializers.CharField(source="attempt.job.hardware", allow_null=True)
    started_at = serializers.DateTimeField(source="attempt.started_at", allow_null=True)


class HomeSerializer(Serializer):
    user = serializers.CharField(allow_null=True)
    waiting = TaskSerializer(many=True)
    reviews = ReviewSerializer(many=True)
    queue = QueueSerializer(many=True)
    runners = RunnerSerializer(many=True)


class ScopeQuery(Serializer):
    operator = serializers.CharField(required=False)
    since = serializers.DateField(required=False)
    until = serializers.DateField(required=False)


class TallySerializer(Serializer):
    key = serializers.CharField()
    count = serializers.IntegerField()


class SavingSerializer(Serializer):
    """The GPU time that early rejections saved on a target."""

    target = serializers.CharField()
    rejections = serializers.IntegerField()
    gpu_seconds_used = FiniteFloatField(source="used")
    gpu_seconds_saved = FiniteFloatField(
        source="saved", allow_null=True, help_text="Estimated from the mean time of a full run."
    )


class InsightsSerializer(Serializer):
    accuracy = serializers.DictField(child=serializers.IntegerField(), help_text="claims, too_high and too_low.")
    by_rung = TallySerializer(many=True)
    by_cause = TallySerializer(many=True)
    savings = SavingSerializer(many=True)


class MeasuredClaimSerializer(Serializer):
    review = serializers.IntegerField(source="revision.review_id")
    revision = serializers.IntegerField(source="revision.number")
    claimed = FiniteFloatField(help_text="The claimed ceiling.")
    measured = FiniteFloatField(help_text="The served gain, or else the measured ceiling.")
    low = FiniteFloatField(allow_null=True)
    high = FiniteFloatField(allow_null=True)
    was_served = serializers.BooleanField()
    baseline = BaselineField(source="revision.baseline")


class Overview(Resource):
    serializer_class = HomeSerializer

    @action(detail=False)
    def home(self, request: Request) -> Response:
        """Get your open tasks, your reviews, the queue and the runners."""
        user = self.user if request.user.is_authenticated else None
        return self.respond(
            {
                "user": user,
                "waiting": home.waiting_for(user) if user else [],
                "reviews": with_related(home.reviews_of(user)) if user else [],
                "queue": home.queue(),
                "runners": [{"runner": runner, "attempt": attempt} for runner, attempt in home.runners()],
            }
        )

    @extend_schema(parameters=[ScopeQuery], responses=InsightsSerializer)
    @action(detail=False)
    def insights(self, request: Request) -> Response:
        """Get rejections by rung and cause, the accuracy of claims, and the GPU time saved."""
        scope = insights.Scope(**self.query(ScopeQuery))
        by_rung, by_cause = insights.tallies(insights.rejections_by_rung_and_cause(scope))
        figures = {"accuracy": insights.accuracy(scope), "savings": insights.gpu_time_saved(scope)}
        return self.respond({"by_rung": by_rung, "by_cause": by_cause, **figures}, InsightsSerializer)

    @extend_schema(parameters=[ScopeQuery], responses=MeasuredClaimSerializer(many=True))
    @action(detail=False, url_path="insights/claims")
    def claims(self, request: Request) -> Response:
        """List the claimed and the measured gain of every revision that was timed."""
        scope = insights.Scope(**self.query(ScopeQuery))
        return self.respond_page(insights.claimed_against_measured(scope), MeasuredClaimSerializer)
