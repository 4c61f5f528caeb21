from django.urls import URLPattern, URLResolver, include, path

from portal.reviews.views import actions, claim, compare, decide, lists, review, submit

_revision = [
    path("", review.review, name="revision"),
    path("live", review.live, name="live"),
    path("source.zip", review.source, name="source"),
    path("evidence.json", review.raw_evidence, name="evidence"),
    path("build/<str:name>", review.built_file, name="built"),
    path("checklist", decide.checklist, name="checklist"),
    path("measure", actions.measure_again, name="measure"),
    path("narrow", actions.narrow, name="narrow"),
    path("cancel", actions.cancel, name="cancel"),
]

_review: list[URLPattern | URLResolver] = [
    path("", review.review, name="review"),
    path("revise/", submit.submit, name="revise"),
    path("claim/", claim.claim, name="amend"),
    path("compare/", compare.compare, name="compare"),
    path("comments", actions.comment, name="comment"),
    path("comments/<int:first>", actions.thread, name="thread"),
    path("reviewers", actions.reviewers, name="reviewers"),
    path("link", actions.link, name="link"),
    path("withdraw", actions.withdraw, name="withdraw"),
    path("reopen", actions.reopen, name="reopen"),
    path("<int:number>/", include(_revision)),
]

urlpatterns = [
    path("reviews/", include("portal.sharing.bundles.urls")),
    path("", lists.reviews, name="reviews"),
    path("reviews/new/", submit.submit, name="submit"),
    path("reviews/claim/", claim.claim, name="file-claim"),
    path("reviews/<int:pk>/", include(_review)),
]
