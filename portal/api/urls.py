from django.urls import path, re_path, register_converter
from django.urls.converters import StringConverter
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.routers import SimpleRouter

from portal.api import errors, reference
from portal.api.resources import (
    attachments,
    audit,
    bundles,
    checklists,
    claims,
    comments,
    decisions,
    diffs,
    notifications,
    operators,
    overview,
    reading,
    rejections,
    reviewers,
    reviews,
    revisions,
    runs,
    search,
    targets,
    tokens,
    tried_before,
    webhooks,
)


class NameConverter(StringConverter):
    """Matches the name of an account, a target or an operator."""

    regex = r"[\w.@+~-]+"


register_converter(NameConverter, "name")

_REVIEW = "reviews/<int:review>"
_router = SimpleRouter(trailing_slash=False, use_regex_path=False)
for _prefix, _resource in (
    ("", overview.Overview),
    ("", reading.Knowledge),
    ("operators", operators.Operators),
    ("search", search.Search),
    ("tried-before", tried_before.TriedBefore),
    ("rejections", rejections.Rejections),
    ("drafts", claims.Drafts),
    ("patches", claims.Patches),
    ("reviews", reviews.Reviews),
    (f"{_REVIEW}/claims", claims.Claims),
    (f"{_REVIEW}/reviewers", reviewers.Reviewers),
    (f"{_REVIEW}/threads", comments.Threads),
    (f"{_REVIEW}/comments", comments.Comments),
    (f"{_REVIEW}/tried-before", tried_before.TriedBeforeReview),
    (f"{_REVIEW}/revisions", revisions.Revisions),
    (f"{_REVIEW}/revisions", diffs.Diffs),
    (f"{_REVIEW}/revisions", runs.Runs),
    (f"{_REVIEW}/revisions", decisions.Decisions),
    (f"{_REVIEW}/revisions/<int:number>/checklists", checklists.Checklists),
    ("", bundles.Bundles),
    ("imports", bundles.Imports),
    (f"{_REVIEW}/revisions/<int:number>/attachments", attachments.Attachments),
    ("targets", targets.Targets),
    ("targets/<name:target>/heads", targets.Heads),
    ("notifications", notifications.Notifications),
    ("tokens", tokens.Tokens),
    ("webhooks", webhooks.Webhooks),
    ("audit", audit.Audit),
):
    _router.register(_prefix, _resource, f"api-{_resource.__name__.lower()}")

urlpatterns = [
    path("", reference.reference),
    path("docs", reference.reference, name="api-docs"),
    path("openapi.json", SpectacularJSONAPIView.as_view(), name="openapi"),
    *_router.urls,
    re_path("", errors.no_such_endpoint),
]
